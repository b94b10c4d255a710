// Package bridge owns the stdio subcommand's work: it relays raw JSON-RPC
// messages between a host's pipes and a connection to the server.
//
// Messages go out concurrently, but for these waits:
//
//	a request       waits for an earlier initialize or notifications/initialized
//	a notification  waits for those, and for the notification before it
//	a cancellation  waits for its own request, and is dropped if that was never sent
//	a response      waits for nothing
//
// Only unread output stops the input. Calls in flight never do, since the input also brings
// the answers to the server's questions. A host that reads slowly gets every reply before the exit.
//
// Input may have CRLF, a BOM, blank lines and no last newline. The error for a line that is
// refused has the request's id if that can be read, and else null.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/standby"
)

const (
	// drainTime is how long the calls in flight have after the end of input. It
	// does not run while output waits for the host.
	drainTime = 30 * time.Second

	// farewellTime is how long the host has to read the errors of the calls that were stopped.
	farewellTime = time.Second
)

var (
	errStopped   = errors.New("resilientmcp was stopped")
	errDrainTime = fmt.Errorf("no answer came within %v of the end of input", drainTime)
)

// A bridge is one run of the relay. Each of its parts guards its own state.
type bridge struct {
	client *relay.Client
	server *standby.Conn
	ctx    context.Context // ends every exchange with the server
	stop   context.CancelCauseFunc

	output    *output
	host      host
	pace      pace
	order     order
	calls     calls
	questions questions

	awaited  inflight.Group // what the end of input waits for
	requests inflight.Group // each request's goroutine, a subscription's too
}

// Run relays between the host's in and out and the server, until in ends, out
// fails or ctx is done. It then deletes the session. Only a failure of in or out
// is an error. A Read of in may still be blocked when Run returns.
func Run(ctx context.Context, o standby.Options, in io.Reader, out io.Writer) error {
	b := &bridge{client: o.Client, output: newOutput(out)}
	b.ctx, b.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	b.server = standby.New(b.ctx, o, b.receive)

	drained := make(chan error, 1)
	go func() {
		err := readLines(in, b.client.MaxMessageSize, b.acceptLine, b.refuseLongLine)
		b.drain()
		drained <- err
	}()

	var err error
	select {
	case err = <-drained:
	case err = <-b.output.failed:
	case <-ctx.Done():
	}
	b.stop(errStopped)
	b.client.Shutdown()

	var end sync.WaitGroup
	end.Go(func() { b.sayFarewell(ctx) })
	end.Go(b.server.Close)
	end.Wait()
	return err
}

// sayFarewell lets the host read the errors of the calls that were stopped: however
// slowly, unless a signal has ended ctx.
func (b *bridge) sayFarewell(ctx context.Context) {
	finished := b.output.await(ctx, &b.requests, farewellTime)
	if !finished && ctx.Err() != nil {
		b.requests.Wait(context.Background(), farewellTime)
	}
}

// drain follows the end of input.
func (b *bridge) drain() {
	for _, id := range b.questions.close() {
		b.refuseQuestion(id)
	}
	finished := b.output.await(b.ctx, &b.awaited, drainTime)
	if !finished {
		b.stop(errDrainTime)
	}
}
