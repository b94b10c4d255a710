package resilientmcp

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/config"
	"github.com/resilientmcp/resilientmcp/internal/defaults"
)

// A policy is what the options come to for one URL. It does not change once resolved.
type policy struct {
	config.Policy
	reporter

	pinnedVersion  string
	allowsFallback bool
	allOAuth       bool // The transport serves NewOAuthClient.
}

var defaultPolicy = newPolicy(nil, nil)

func newPolicy(opts []Option, u *url.URL) *policy {
	p := &policy{}
	p.RepeatableTools = append(p.RepeatableTools, func(req *http.Request, _ string) bool {
		return req.Context().Value(repeatableKey{}) != nil
	})
	p.apply(opts, u)
	p.MaxMessageSize = min(cmp.Or(max(p.MaxMessageSize, 0), defaults.MaxMessageSize), math.MaxInt/2) // Sums with it must not overflow.
	p.Retry.Window = min(cmp.Or(max(p.Retry.Window, 0), defaults.RetryWindow), math.MaxInt64/4)
	return p
}

func (p *policy) apply(opts []Option, u *url.URL) {
	for _, opt := range opts {
		if opt.match != nil && !opt.match(u) {
			continue
		}
		if opt.set != nil {
			opt.set(p)
		}
		p.apply(opt.group, u)
	}
}

// options holds a Transport's options. The zero value holds none.
type options struct {
	all   []Option
	fixed *policy // fixed is the policy of every URL, if no option tells them apart.
}

func newOptions(opts []Option) options {
	o := options{all: slices.Clone(opts)}
	if len(opts) > 0 && !dependOnURL(opts) {
		o.fixed = newPolicy(opts, nil)
	}
	return o
}

func dependOnURL(opts []Option) bool {
	return slices.ContainsFunc(opts, func(opt Option) bool { return opt.match != nil || dependOnURL(opt.group) })
}

// resolve returns the policy for a call to u.
func (o *options) resolve(u *url.URL) *policy {
	switch {
	case o.fixed != nil:
		return o.fixed
	case len(o.all) == 0:
		return defaultPolicy
	}
	return newPolicy(o.all, u)
}
