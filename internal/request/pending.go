package request

import (
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// A PendingRequest is a JSON-RPC request that awaits its response.
type PendingRequest struct {
	Message  int    // Message is its index in [Request.Messages].
	ID       string // ID is the one that the client knows.
	WireID   string // WireID is the one that the server was sent.
	Answered bool
}

// Pending holds the JSON-RPC requests of one body.
type Pending struct {
	All  []PendingRequest
	open int

	byKey map[string][]int  // byKey indexes a batch by its wire ids, once one is looked up.
	one   [1]PendingRequest // one saves most requests an allocation.
}

// Await makes p hold the requests among msgs.
func (p *Pending) Await(msgs []jsonrpc.Message) {
	p.All, p.open, p.byKey = p.one[:0], 0, nil
	for i := range msgs {
		if m := &msgs[i]; m.IsRequest() {
			p.Add(PendingRequest{Message: i, ID: m.ID, WireID: m.ID})
		}
	}
}

// Add adds a request that has not been answered.
func (p *Pending) Add(req PendingRequest) {
	p.All = append(p.All, req)
	p.open++
}

// Open returns how many requests still await a response.
func (p *Pending) Open() int { return p.open }

// OpenWireIDs returns the ids by which the server knows the open requests.
func (p *Pending) OpenWireIDs() (ids []string) {
	for _, req := range p.All {
		if !req.Answered {
			ids = append(ids, req.WireID)
		}
	}
	return ids
}

// PartlyAnswered reports whether any request has had its response.
func (p *Pending) PartlyAnswered() bool { return p.open < len(p.All) }

// Renamed reports whether the server knows the requests by other ids than the client.
func (p *Pending) Renamed() bool { return len(p.All) > 0 && p.All[0].WireID != p.All[0].ID }

// Answer notes that req has had its response.
func (p *Pending) Answer(req *PendingRequest) {
	req.Answered = true
	p.open--
}

// Fail notes that an error of the transport's answers the open requests, and
// returns the client's ids for them.
func (p *Pending) Fail() (ids []string) {
	for i := range p.All {
		if req := &p.All[i]; !req.Answered {
			p.Answer(req)
			ids = append(ids, req.ID)
		}
	}
	return ids
}

// Reopen makes every request await a response again.
func (p *Pending) Reopen() {
	for i := range p.All {
		p.All[i].Answered = false
	}
	p.open = len(p.All)
}

// Find returns the request that was sent under id, or nil. It prefers one that is
// open and has the id exactly.
func (p *Pending) Find(id string) *PendingRequest {
	if len(p.All) == 1 && p.All[0].WireID == id {
		return &p.All[0]
	}
	if !jsonrpc.ValidID(id) {
		return nil
	}
	candidates := p.index()[jsonrpc.IDKey(id)]
	at := slices.IndexFunc(candidates, func(i int) bool { return p.All[i].WireID == id && !p.All[i].Answered })
	if at < 0 {
		at = slices.IndexFunc(candidates, func(i int) bool { return jsonrpc.SameID(p.All[i].WireID, id) })
	}
	if at < 0 {
		return nil
	}
	return &p.All[candidates[at]]
}

// Has reports whether a request was sent under id.
func (p *Pending) Has(id string) bool { return p.Find(id) != nil }

func (p *Pending) index() map[string][]int {
	if p.byKey == nil {
		p.byKey = make(map[string][]int, len(p.All))
		for i, req := range p.All {
			key := jsonrpc.IDKey(req.WireID)
			p.byKey[key] = append(p.byKey[key], i)
		}
	}
	return p.byKey
}

func (p *Pending) rename() {
	p.byKey = nil
	for i := range p.All {
		p.All[i].WireID = jsonrpc.FreshID(p.All[i].ID)
	}
}
