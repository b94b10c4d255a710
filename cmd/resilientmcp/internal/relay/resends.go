package relay

import (
	"context"

	"github.com/resilientmcp/resilientmcp"
)

type resendKey struct{}

// OnResend returns a context whose requests call note after each failure that the library
// will resend them for. It must not block.
func OnResend(ctx context.Context, note func(resilientmcp.Event)) context.Context {
	return context.WithValue(ctx, resendKey{}, note)
}

func observeResends(ctx context.Context, e resilientmcp.Event) {
	note, wanted := ctx.Value(resendKey{}).(func(resilientmcp.Event))
	if wanted && e.Kind == resilientmcp.EventResend {
		note(e)
	}
}
