package resilientmcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
)

// This file stands in for the servers and the SDK of a real program, in the examples.

// scriptedServer starts a server on loopback that gives each request to the next
// handler of the script. When the script has run out, it answers with a result.
func scriptedServer(script ...http.HandlerFunc) *httptest.Server {
	var served atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := answerWith(`{}`)
		turn := int(served.Add(1)) - 1
		if turn < len(script) {
			handler = script[turn]
		}
		handler(w, r)
	}))
}

// answerWith answers a request with that result, and accepts a notification.
func answerWith(result string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ ID json.RawMessage }
		err := json.NewDecoder(r.Body).Decode(&request)
		if err != nil || request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
	}
}

// failWith answers with that status and text. header is a name and a value, if given.
func failWith(status int, text string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if len(header) == 2 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

// neverAnswer waits until the client leaves.
func neverAnswer(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// invokeTool calls a tool as [invoke] does.
func invokeTool(ctx context.Context, client *http.Client, url, tool string) string {
	return invoke(ctx, client, url, "tools/call", fmt.Sprintf(`{"name":%q}`, tool))
}

// invoke sends a request as an SDK would, and returns "ok" or its error's message.
func invoke(ctx context.Context, client *http.Client, url, method, params string) string {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}

	// Of a stream of events, the last holds the response.
	message := string(reply)
	for line := range strings.Lines(message) {
		if data, ok := strings.CutPrefix(line, "data:"); ok {
			message = data
		}
	}
	var response struct{ Error struct{ Message string } }
	err = json.Unmarshal([]byte(message), &response)
	if err != nil {
		return err.Error()
	}
	return cmp.Or(response.Error.Message, "ok")
}
