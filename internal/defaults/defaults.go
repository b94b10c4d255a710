// Package defaults holds the settings that the library and the command share: the
// values of options that are not given, and the names by which errors advise an option.
package defaults

import (
	"context"
	"time"
)

// The values of options that are not given.
const (
	MaxMessageSize = 64 << 20
	RetryWindow    = 8 * time.Second
)

// OptionNames are what errors call the options that they advise.
type OptionNames struct {
	TrustedGateways  string
	ProtocolFallback string
}

type namesKey struct{}

// WithOptionNames returns a context whose requests' errors use names, as a command's flags need.
func WithOptionNames(ctx context.Context, names OptionNames) context.Context {
	return context.WithValue(ctx, namesKey{}, names)
}

// OptionNamesIn returns the names for a request's context, which by default are the library's.
func OptionNamesIn(ctx context.Context) OptionNames {
	if names, ok := ctx.Value(namesKey{}).(OptionNames); ok {
		return names
	}
	return OptionNames{TrustedGateways: "WithTrustedGateways", ProtocolFallback: "WithProtocolFallback"}
}
