package bridge

import (
	"context"
	"io"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// refusalTime is how long Refuse waits for a host's initialize.
const refusalTime = 5 * time.Second

// Refuse answers each request in in with cause, for a command that cannot start: hosts show
// such an error, and drop standard error. It returns after initialize, at the end of in, when
// ctx is done or after 5 s. A Read of in may still be blocked then.
func Refuse(ctx context.Context, cause string, in io.Reader, out io.Writer) {
	ctx, cancel := context.WithTimeout(ctx, refusalTime)
	defer cancel()
	host := newOutput(out)
	accept := func(line []byte) {
		messages, _ := wire.Parse(line)
		for _, m := range messages {
			if m.IsRequest() && ctx.Err() == nil {
				host.write(m.Payload().Failure(cause, fault.Data{}).Response(m.ID))
			}
			if m.Method == mcp.Initialize {
				cancel()
			}
		}
	}
	go func() {
		defer cancel()
		_ = readLines(in, defaults.MaxMessageSize, accept, func(longLine) {}) // the command fails either way
	}()
	<-ctx.Done()
}
