package endpoint

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	// closeMargin allows for a server's timer that is early.
	closeMargin = time.Second

	// Servers that name no limit mostly close after 5 s, as uvicorn does, or after much longer.
	unnamedLimitFrom = 4 * time.Second
	unnamedLimitTo   = 7 * time.Second

	// gunicorn closes after 2 s. With uvicorn's worker it goes by that name.
	gunicornLimitFrom = 1500 * time.Millisecond
	gunicornLimitTo   = 2500 * time.Millisecond
)

// Idle knows which of the idle HTTP/1 connections to an endpoint are not to be trusted. The
// zero value is ready, and safe for concurrent use.
type Idle struct {
	named         atomic.Pointer[keepAlive] // named is nil if the last response had no Keep-Alive header.
	roundTrip     atomic.Int64              // roundTrip is the shortest time to a response with one.
	mayBeGunicorn atomic.Bool
	retiredAt     atomic.Pointer[time.Time]
}

type keepAlive struct {
	header string
	limit  time.Duration // limit is zero if the header names none.
}

var keepAliveTimeout = regexp.MustCompile(`(?i)(?:^|[,;\s])timeout\s*=\s*"?(\d{1,9})`)

// NoteResponse takes the server's idle limit from the headers of a response. Its request
// went at the time sent.
func (i *Idle) NoteResponse(h http.Header, sent time.Time) {
	server := strings.ToLower(mcp.Header(h, "Server"))
	if is := strings.Contains(server, "gunicorn") || strings.Contains(server, "uvicorn"); is != i.mayBeGunicorn.Load() {
		i.mayBeGunicorn.Store(is)
	}
	if header := mcp.Header(h, "Keep-Alive"); header != "" || i.named.Load() != nil {
		i.noteKeepAlive(header, sent)
	}
}

func (i *Idle) noteKeepAlive(header string, sent time.Time) {
	last := i.named.Load()
	if header == "" {
		i.named.Store(nil)
		return
	}
	if took, best := int64(time.Since(sent)), i.roundTrip.Load(); last == nil || took < best {
		i.roundTrip.Store(took)
	}
	if last != nil && last.header == header {
		return
	}
	named := &keepAlive{header: header}
	if match := keepAliveTimeout.FindStringSubmatch(header); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		named.limit = time.Duration(seconds) * time.Second
	}
	i.named.Store(named)
}

// IsAboutToClose reports whether the server may close a connection that has been idle so long
// before a request gets through.
func (i *Idle) IsAboutToClose(idle time.Duration) bool {
	named := i.named.Load()
	if named == nil || named.limit == 0 {
		return unnamedLimitFrom <= idle && idle <= unnamedLimitTo ||
			i.mayBeGunicorn.Load() && gunicornLimitFrom <= idle && idle <= gunicornLimitTo
	}
	// The floor keeps a limit of one second, or a server that is slow to answer, from ending
	// all reuse.
	safe := max(named.limit-closeMargin-time.Duration(i.roundTrip.Load()), named.limit/4)
	return idle >= safe
}

// Retire notes that whatever has failed an attempt which began then may have struck the idle
// connections too. It reports false if another has said so since.
func (i *Idle) Retire(began time.Time) bool {
	last, now := i.retiredAt.Load(), time.Now()
	return (last == nil || !began.Before(*last)) && i.retiredAt.CompareAndSwap(last, &now)
}

// IsRetired reports whether a connection that has been idle so long was so at the last
// [Idle.Retire].
func (i *Idle) IsRetired(idle time.Duration) bool {
	at := i.retiredAt.Load()
	return at != nil && idle >= time.Since(*at)
}
