package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// This file words every failure that the command gives a client, as the library words its own.

// Failure returns the error for a p that has failed for cause, which is a clause. Advice goes in data.
func (p Payload) Failure(cause string, data fault.Data) Error {
	data.Method = p.Method()
	data.MayHaveRun = data.MayHaveRun || slices.ContainsFunc(p.Messages, Message.ContinuesOperation)
	text, subject := strings.TrimPrefix(cause, "resilientmcp: "), cmp.Or(data.Method, "the request")
	if !strings.HasPrefix(text, subject+" failed") {
		text = subject + " failed: " + text
	}
	switch {
	case !p.HasWriteRequest(): // Frameworks list tools after a call, and pass this message off as the call's.
	case data.MayHaveRun:
		text += "; it may have run."
	default:
		text += "; it did not run."
	}
	advice := data.Advice
	data.Advice = ""
	return p.Advise(Error{Code: fault.Code, Message: text, Data: jsonrpc.Encode(data)}, advice)
}

// TooLarge returns the error with code for a client's message that is past limit, and so was not read.
func TooLarge(code int64, limit int) Error {
	message := fmt.Sprintf("the message is past the size limit of %d bytes, and was not sent", limit)
	return Error{Code: code, Message: message, Data: jsonrpc.Encode(fault.Data{Advice: "--max-message-size raises the limit"})}
}

// Advise returns p's error e with advice, which names a flag and may be empty. A model may read
// the message of a write's error and do what it says, so that has the advice in its data alone.
func (p Payload) Advise(e Error, advice string) Error {
	if advice == "" {
		return e
	}
	if !p.MayWrite() {
		e.Message = strings.TrimSuffix(e.Message, ".") + " (" + advice + ")"
	}
	var data fault.Data
	if e.Code == fault.Code && json.Unmarshal(e.Data, &data) == nil {
		data.Advice = strings.TrimPrefix(data.Advice+"; "+advice, "; ")
		e.Data = jsonrpc.Encode(data)
	}
	return e
}

// WithSentence returns e with one more sentence in its message. The sentence may be empty.
func (e Error) WithSentence(sentence string) Error {
	if sentence != "" {
		e.Message = strings.TrimSuffix(e.Message, ".") + ". " + sentence
	}
	return e
}

var adviceInMessage = regexp.MustCompile(` \(([^()]* --[a-z][^()]*)\)`)

// SplitAdvice takes the advice out of the message of a read's error, for a write that fails with it.
func SplitAdvice(message string) (cause, advice string) {
	var found []string
	for _, match := range adviceInMessage.FindAllStringSubmatch(message, -1) {
		found = append(found, match[1])
	}
	return strings.TrimSuffix(adviceInMessage.ReplaceAllString(message, ""), "."), strings.Join(found, "; ")
}

// ForLog returns the message of e, with any advice that is in its data alone.
func (e Error) ForLog() string {
	advice := gjson.GetBytes(e.Data, "advice").Str
	if strings.Contains(e.Message, advice) {
		return e.Message
	}
	return e.Message + " (" + advice + ")"
}
