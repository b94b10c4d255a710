package send

import (
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A queuePlace is a call's dealings with its endpoint's queues of resends.
type queuePlace struct {
	call   *Call
	waiter *retry.Retrier // waiter is nil until a resend may have to wait.
}

// retrier returns the call's Retrier, which it makes when first asked.
func (q *queuePlace) retrier() *retry.Retrier {
	if c := q.call; q.waiter == nil {
		q.waiter = retry.New(&c.Policy.Retry, c.Request, &c.Record, &c.Endpoint.Admission, q.lane(), c.resendsUntil())
	}
	return q.waiter
}

// lane returns the queue that the call's resends belong in.
func (q *queuePlace) lane() endpoint.Lane {
	c := q.call
	return endpoint.Lane{Credentials: c.Credentials(), Method: c.Request.Subject(), Tool: c.Request.Tool()}
}

// answered tells the endpoint that it has answered the call.
func (q *queuePlace) answered() {
	switch admission := &q.call.Endpoint.Admission; {
	case q.waiter != nil:
		q.waiter.Answered()
	case admission.Troubled():
		admission.Answered(q.lane())
	}
	q.leave()
}

// leave gives up any place that the call has in a queue.
func (q *queuePlace) leave() {
	if q.waiter != nil {
		q.waiter.Leave()
	}
	q.waiter = nil
}
