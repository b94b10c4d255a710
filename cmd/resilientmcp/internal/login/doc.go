// Package login owns the credentials that change while the command runs: OAuth
// logins, and the headers that another tool hands out. It makes a login, keeps it
// in a store that several processes share, and puts its token on requests.
//
// The provider is the authorization server. A renewal gets the next token without
// the user. A login is dead when only the user can get another.
//
// # Making a login
//
// The server's metadata (RFC 9728) is at the URL in its challenge, or at a well-known path,
// and names the provider. The provider's (RFC 8414, OpenID Connect) is at one of three
// well-known paths. A server with no metadata is its own provider, and a provider with none
// is tried at /authorize, /token and /register. The next URL is tried only after an answer
// which shows that there is no document: a lasting 4xx, or some other page.
//
// A refresh token is asked for in up to three ways: by the scope offline_access, but never
// alone; by access_type=offline, if the provider has the scope openid; and, if such a provider
// still gives none, by one more round with prompt=consent.
//
// A request causes one login at most. A probe and the command's own requests have no user log
// in. Of the processes that need the same login, the one with the [turn] opens the page. If
// that one exits, another opens a new page.
//
// # Renewal
//
// A token is renewed in the background in the last tenth of its life, but in the last 30 s at
// most. It is renewed before the request once it has ended, and at once after a 401. A renewal
// holds the file's lock and reads the store first, so a rotating refresh token is spent once.
// It goes on when its request is cancelled. [isRefusal] says which answers end a login, and a
// [saver] what becomes of a token that cannot be saved.
//
// # The store
//
// Each login is one file, which is replaced atomically. It has mode 0600, or on Windows the
// profile's access list. It holds a [record] as JSON, whose fields say which format added them.
//
//	A-B.json     a login. A is the first 32 hex digits of the SHA-256 of server, query_sha256
//	             and account, joined by line feeds. B is the first 16 of that of --resource
//	C.json       a login of format 1. C is the first 32 of that of server
//	.lock .page  empty locks beside a login, for a renewal and for the open page
//	.declined    when and why that login was last denied or ignored
//
// Format 1 does not say which query a login was for, so it serves every query of its URL when
// no account is given. It is renewed in place, so that older releases can go on sharing it.
package login
