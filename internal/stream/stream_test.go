package stream

import (
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/stretchr/testify/assert"
)

func TestReact(t *testing.T) {
	status := func(code int, body string) *fault.Failure {
		inSession := fault.Question{HasSession: true, Established: true, IsOwnID: func(string) bool { return false }}
		return fault.Judge(inSession, fault.Answer{Status: code, Body: []byte(body)})
	}
	first, later := situation{}, situation{worked: true}
	for name, tc := range map[string]struct {
		failure   *fault.Failure
		situation situation
		want      reaction
	}{
		"401":                    {status(401, ""), later, handBack},
		"401 for a lost session": {status(401, "Unauthorized: Session not found"), later, awaitSession},
		"405":                    {status(405, ""), later, neutralize},
		"403 at first":           {status(403, ""), first, neutralize},
		"403 later":              {status(403, ""), later, checkSession},
		"409 about a session":    {status(409, "one stream a session"), first, checkSession},
		"503":                    {status(503, ""), first, reconnect},
		"400 to a cursor":        {status(400, ""), situation{worked: true, resumed: true}, dropCursor},
		"400 without it":         {status(400, "one GET a session"), situation{worked: true, triedPlain: true}, backToCursor},
		"silence":                {fault.Expired(fault.ErrSilent), situation{worked: true, resumed: true, cursorIsUseless: true}, tryPlain},
		"410 to a cursor":        {status(410, ""), situation{worked: true, resumed: true}, awaitSession},
		"and again and again":    {status(410, ""), situation{worked: true, resumed: true, cursorIsUseless: true}, tryPlain},
	} {
		assert.Equal(t, tc.want, react(tc.failure, tc.situation), name)
	}
}

func TestNextWait(t *testing.T) {
	quiet, spoke := connection{began: time.Now()}, connection{spoke: true}
	for name, tc := range map[string]struct {
		memory     session.StreamMemory
		conn       connection
		retryAfter time.Duration
		want       time.Duration
	}{
		"an event":               {session.StreamMemory{Failures: 9}, spoke, 0, minRetry},
		"and a retry field":      {session.StreamMemory{Retry: time.Second}, spoke, 0, time.Second},
		"that is too long":       {session.StreamMemory{Retry: time.Hour}, spoke, 0, maxRetry},
		"nothing":                {session.StreamMemory{Failures: 2}, quiet, 0, 4 * firstBackoff},
		"nothing for long":       {session.StreamMemory{Failures: 99}, quiet, 0, maxBackoff},
		"nothing, but a retry":   {session.StreamMemory{Retry: time.Minute}, quiet, 0, time.Minute},
		"too long a Retry-After": {session.StreamMemory{}, quiet, time.Hour, maxRetryAfter},
	} {
		assert.InEpsilon(t, tc.want, nextWait(&tc.memory, tc.conn, &fault.Failure{RetryAfter: tc.retryAfter}), jitter, name)
	}
}
