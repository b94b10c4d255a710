package standby

import (
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	// failedProbeTime is how long a probe that met an outage bars the initialize that follows it.
	failedProbeTime = 30 * time.Second

	// notFoundTime is how long after its last handshake a server's plain 404 is taken for a
	// router's, during a redeploy. After that the server may be gone for good.
	notFoundTime = 24 * time.Hour
)

// memory decides which answers go into the store, and which of those in it are fit to give.
type memory struct {
	store  answers.Store
	probes answers.Store
	logger *slog.Logger

	mu     sync.Mutex
	paging map[answers.Key]*wire.Pages // the lists of which the host has yet to ask for the last page
}

// A stored is an answer in the store, or zero.
type stored struct {
	answers.Answer
	saved time.Time
}

func (s stored) exists() bool { return !s.saved.IsZero() }

// standsInFor reports whether s may stand in for a server in trouble that has given status, or none.
func (s stored) standsInFor(status int) bool {
	return s.exists() && (status != http.StatusNotFound || time.Since(s.saved) < notFoundTime)
}

func (m *memory) load(key answers.Key) stored {
	a, saved, _ := m.store.Load(key)
	return stored{a, saved}
}

func (m *memory) save(key answers.Key, a answers.Answer) {
	err := m.store.Save(key, a)
	if err != nil {
		m.logger.Info("resilientmcp: an answer was not stored", "error", err)
	}
}

func (m *memory) initializeResult(offered string) stored {
	s := m.load(answers.Key{Method: mcp.Initialize, Version: offered})
	if !mcp.IsVersion(gjson.GetBytes(s.Result, "protocolVersion").Str) {
		return stored{}
	}
	return s
}

func (m *memory) list(l list, version string) stored {
	s := m.load(answers.Key{Method: l.method, Version: version})
	if !gjson.GetBytes(s.Result, l.member).IsArray() {
		return stored{}
	}
	return s
}

// noteHandshake stores a result, or the refusal of a probe. A refusal that may be a
// gateway's does not replace a result, for it says nothing of the server's protocol.
func (m *memory) noteHandshake(key answers.Key, a connection.Answer) {
	end := endingOf(a)
	switch {
	case end == accepted:
		m.save(key, answers.Answer{Result: a.Response.ResultObject()})
		return
	case key.Method != mcp.Discover, end == away, end == needsLogin:
		return
	case end == unclear, a.Reply.Status() == http.StatusForbidden:
		if m.load(key).Result != nil {
			return
		}
	}
	m.save(key, answers.Answer{Error: a.Response.Error.In(a.Response.Raw)})
}

// notePage stores a list's first page, which is all that some hosts read, and the whole
// list with its last page. It returns the whole list then, and else nil.
func (m *memory) notePage(l list, version string, request, response wire.Message) (whole []byte) {
	key := answers.Key{Method: l.method, Version: version}
	m.mu.Lock()
	defer m.mu.Unlock()
	all, cursor := m.paging[key], request.Param("cursor")
	isNext := all != nil && cursor.Type == gjson.String && cursor.Str == *all.Next
	switch {
	case isNext:
	case cursor.Str == "":
		all = &wire.Pages{Member: l.member}
	default:
		return nil
	}
	all.Add(response)

	delete(m.paging, key)
	if all.Next == nil {
		whole = joinPages(all)
		m.save(key, answers.Answer{Result: whole})
		return whole
	}
	if !isNext || *all.Next == "" { // a host may take that cursor for the end
		m.save(key, answers.Answer{Result: joinPages(all)})
	}
	if all.Count < wire.MaxPages {
		m.paging[key] = all
	}
	return nil
}

// A host may send its probe through one process, and take any error for a reason to send
// initialize through another. So a probe that met an outage is noted in the store.
func failedProbeKey(clientInfo gjson.Result) answers.Key {
	return answers.Key{Method: "failed " + mcp.Discover, Version: clientInfo.Get("name").Str + " " + clientInfo.Get("version").Str}
}

func (m *memory) noteFailedProbe(clientInfo gjson.Result, a connection.Answer) {
	// Without it, only this process knows.
	_ = m.probes.Save(failedProbeKey(clientInfo), answers.Answer{Error: a.Response.Error.In(a.Response.Raw)})
}

func (m *memory) forgetFailedProbe(clientInfo gjson.Result) {
	m.probes.Delete(failedProbeKey(clientInfo))
}

// takeFailedProbe returns the error of that client's probe, if it has just failed.
func (m *memory) takeFailedProbe(clientInfo gjson.Result) (member []byte, failed bool) {
	a, saved, found := m.probes.Load(failedProbeKey(clientInfo))
	if !found {
		return nil, false
	}
	m.forgetFailedProbe(clientInfo)
	return a.Error, a.Error != nil && time.Since(saved).Abs() < failedProbeTime
}
