package resilientmcp

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// cookies holds the Set-Cookie lines of exchanges that the client has not seen,
// the latest for each name. A load balancer's affinity depends on them. The slice
// is never changed in place, so calls can share it.
type cookies []string

func cookieName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return strings.TrimSpace(name)
}

func (cs cookies) sets(name string) bool {
	return slices.ContainsFunc(cs, func(line string) bool { return cookieName(line) == name })
}

// with returns cs, updated by newer lines.
func (cs cookies) with(newer cookies) cookies {
	if len(newer) == 0 {
		return cs
	}
	older := slices.DeleteFunc(slices.Clone(cs), func(line string) bool { return newer.sets(cookieName(line)) })
	return append(older, newer...)
}

// apply updates the Cookie header in h as a jar would have.
func (cs cookies) apply(h http.Header) {
	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" && !cs.sets(cookieName(pair)) {
			pairs = append(pairs, pair)
		}
	}
	for _, line := range cs {
		c, err := http.ParseSetCookie(line)
		if err == nil && (c.MaxAge > 0 || c.MaxAge == 0 && (c.Expires.IsZero() || c.Expires.After(time.Now()))) {
			pairs = append(pairs, (&http.Cookie{Name: c.Name, Value: c.Value, Quoted: c.Quoted}).String())
		}
	}
	setOrDelete(h, "Cookie", strings.Join(pairs, "; "))
}
