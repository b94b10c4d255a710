package session

import (
	"cmp"
	"net/http"
	"net/http/cookiejar"
	"path"
	"slices"
	"strings"
	"time"
)

// A Jar keeps the newest cookies within these bounds. Browsers promise as much for a domain.
const (
	maxCookies    = 50
	maxCookieSize = 4 << 10
)

// A Jar holds the cookies that a server has set at one endpoint, as a load
// balancer's affinity needs. It is never changed in place, so it can be shared.
type Jar []cookie

type cookie struct {
	setAt        Moment
	line         string // line is the Set-Cookie header.
	name         string
	domain, path string    // These and the name tell one cookie from another.
	pair         string    // pair is what goes into a Cookie header, and is empty out of scope.
	expires      time.Time // expires is zero for a cookie that lasts.

	// A cookie is hidden if it came in an exchange that the client never saw. It
	// then replaces the pair that the client had at the time.
	hidden   bool
	replaces string
}

// parseCookies returns the cookies that a response sets, given the client's request.
func parseCookies(client *http.Request, lines []string, hidden bool) (jar Jar) {
	for _, line := range lines {
		c, err := http.ParseSetCookie(line)
		if err != nil || len(line) > maxCookieSize {
			continue
		}
		kept := cookie{setAt: nextMoment(), line: line, name: c.Name, expires: c.Expires, hidden: hidden}
		kept.domain = strings.ToLower(cmp.Or(strings.TrimPrefix(c.Domain, "."), client.URL.Hostname()))
		kept.path = cmp.Or(c.Path, path.Dir(cmp.Or(client.URL.Path, "/")))
		if c.MaxAge != 0 {
			kept.expires = time.Now().Add(time.Duration(min(c.MaxAge, 1<<30)) * time.Second)
		}
		if isInScope(client, c) {
			kept.pair = (&http.Cookie{Name: c.Name, Value: c.Value, Quoted: c.Quoted}).String()
		}
		if hidden {
			kept.replaces = pairNamed(sentPairs(client.Header), c.Name)
		}
		jar = jar.with(Jar{kept})
	}
	return jar
}

// isInScope reports whether c would go back to the URL that set it.
func isInScope(req *http.Request, c *http.Cookie) bool {
	u := *req.URL
	if req.Host != "" {
		u.Host = req.Host
	}
	lasting := *c
	lasting.MaxAge, lasting.Expires = 0, time.Time{}
	jar, _ := cookiejar.New(nil)
	jar.SetCookies(&u, []*http.Cookie{&lasting})
	return len(jar.Cookies(&u)) > 0
}

// with returns j, updated by newer cookies.
func (j Jar) with(newer Jar) Jar {
	j = slices.Clone(j)
	for _, c := range newer {
		isOlder := func(old cookie) bool { return old.name == c.name && old.domain == c.domain && old.path == c.path }
		if i := slices.IndexFunc(j, isOlder); i >= 0 {
			c.replaces = cmp.Or(c.replaces, j[i].replaces) // Calls that began earlier still have that.
			j = slices.Delete(j, i, i+1)
		}
		j = append(j, c)
	}
	return j[max(0, len(j)-maxCookies):]
}

// header returns the Cookie header for a request in which the client sent h, when it began.
func (j Jar) header(h http.Header, began Moment) string {
	sent, pairs := sentPairs(h), sentPairs(h)
	longestPathFirst := func(a, b cookie) int { return len(b.path) - len(a.path) }
	for _, c := range slices.SortedStableFunc(slices.Values(j), longestPathFirst) {
		if c.setAt > began { // A stream or a long call may outlive many changes of a cookie.
			c.replaces = pairNamed(sent, c.name)
		}
		if c.pair == "" || !c.isNewsTo(sent) {
			continue
		}
		pairs = slices.DeleteFunc(pairs, func(pair string) bool { return pair == c.replaces })
		if c.expires.IsZero() || c.expires.After(time.Now()) {
			pairs = append(pairs, c.pair)
		}
	}
	return strings.Join(pairs, "; ")
}

// unseen returns the Set-Cookie lines that a client which has sent h has yet to get.
func (j Jar) unseen(h http.Header) (lines []string) {
	for _, c := range j {
		if c.hidden && c.isNewsTo(sentPairs(h)) {
			lines = append(lines, c.line)
		}
	}
	return lines
}

// isNewsTo reports whether a client that sends these pairs lacks c, or has it outdated.
func (c cookie) isNewsTo(pairs []string) bool {
	sent := pairNamed(pairs, c.name)
	return sent == "" || sent == c.replaces
}

func sentPairs(h http.Header) (pairs []string) {
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func pairNamed(pairs []string, name string) string {
	for _, pair := range pairs {
		if strings.HasPrefix(pair, name+"=") {
			return pair
		}
	}
	return ""
}
