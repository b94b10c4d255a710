package send

import (
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/tidwall/gjson"
)

const maxProgressTokens = jsonrpc.MaxBatch

// A progressFilter keeps the client's progress from going backwards after a resend.
type progressFilter struct {
	restarted bool               // restarted is true once the request has been sent anew.
	most      map[string]float64 // most is the highest progress that the client has seen, by token.
}

// note takes a progress notification, and reports whether the client may have it.
func (p *progressFilter) note(msg []byte) (deliver bool) {
	token, progress := gjson.GetBytes(msg, "params.progressToken").Raw, gjson.GetBytes(msg, "params.progress").Num
	most, seen := p.most[token]
	if seen && progress <= most {
		return !p.restarted
	}
	if p.most == nil {
		p.most = map[string]float64{}
	}
	if seen || len(p.most) < maxProgressTokens {
		p.most[token] = progress
	}
	return true
}
