package netguard

import "net/url"

// IsOneServer reports whether a credential for from may go to to: they have the
// same origin, or to is the upgrade to HTTPS.
func IsOneServer(from, to *url.URL) bool { return isSameOrigin(from, to) }
