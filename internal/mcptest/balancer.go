package mcptest

import (
	"net/http"
	"strconv"
	"sync/atomic"
)

// A Balancer sends requests to its replicas in turn.
type Balancer struct {
	Replicas []*Server

	// Cookie names an affinity cookie, or is empty. A request that returns the
	// cookie goes to the replica that the cookie names.
	Cookie string

	turn atomic.Int64
}

func (b *Balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for i, replica := range b.Replicas {
		cookie, err := r.Cookie(b.Cookie)
		if err == nil && cookie.Value == strconv.Itoa(i) {
			replica.ServeHTTP(w, r)
			return
		}
	}
	i := int(b.turn.Add(1)-1) % len(b.Replicas)
	if b.Cookie != "" {
		http.SetCookie(w, &http.Cookie{Name: b.Cookie, Value: strconv.Itoa(i), Path: "/"})
	}
	b.Replicas[i].ServeHTTP(w, r)
}
