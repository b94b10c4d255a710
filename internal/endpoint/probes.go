package endpoint

import (
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// probeMemory is how long a failed probe waits for its initialize, which the SDKs
// send at once.
const probeMemory = 5 * time.Second

// Probes remembers each server/discover that a fault has ended, for the initialize
// that follows it. The zero value is ready.
type Probes struct {
	failed table.Table[Prober, failedProbes]
}

// A Prober tells one client's probe from those of other users and programs.
type Prober struct {
	Caller Caller
	Client Digest
}

// A FailedProbe is a probe that says nothing of the server's protocol version.
type FailedProbe struct {
	Failure *fault.Failure
	Blocks  bool // The initialize that follows is to fail unsent.
}

type failedProbes struct {
	mu      sync.Mutex
	count   int
	last    FailedProbe
	expires time.Time
}

// Busy keeps a probe in the table for as long as its initialize may come.
func (p *failedProbes) Busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.awaited()
}

func (p *failedProbes) awaited() bool { return p.count > 0 && !time.Now().After(p.expires) }

// Remember keeps a probe for one initialize.
func (ps *Probes) Remember(who Prober, probe FailedProbe) {
	kept := *probe.Failure // Of the response it keeps only what an error shows.
	kept.Header, kept.RPC, kept.Body = fault.RequestIDHeader(kept.Header), nil, fault.BodyPrefix(kept.Body)
	probe.Failure = &kept

	p := ps.failed.Ensure(who)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.awaited() {
		p.count = 0
	}
	if p.count == 0 || probe.Blocks || !p.last.Blocks {
		p.last = probe
	}
	p.count++
	p.expires = time.Now().Add(probeMemory)
}

// Forget drops the probes of a client whose server has since said that it needs initialize.
func (ps *Probes) Forget(who Prober) { ps.failed.Delete(who, ps.failed.Get(who)) }

// Take returns a remembered probe, if there is one.
func (ps *Probes) Take(who Prober) (FailedProbe, bool) {
	p := ps.failed.Get(who)
	if p == nil {
		return FailedProbe{}, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.awaited() {
		return FailedProbe{}, false
	}
	p.count--
	return p.last, true
}
