package session

import (
	"context"
	"sync/atomic"
)

// A Moment says whether a request began before or after a cookie was set, or a caller was told
// of a loss. A clock may show the same time for both.
type Moment uint64

var moments atomic.Uint64

func now() Moment        { return Moment(moments.Load()) }
func nextMoment() Moment { return Moment(moments.Add(1)) }

type beganKey struct{}

// AsOneCall returns a context whose requests all count as having begun now. It is for a caller
// that sends a request again, as after a login, and has heard no news of lost state meanwhile.
func AsOneCall(ctx context.Context) context.Context { return context.WithValue(ctx, beganKey{}, now()) }
