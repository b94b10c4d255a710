// Package login owns the credentials that change while the command runs: OAuth
// logins, and the headers that another tool hands out. It makes a login, keeps it
// in a store that several processes share, and puts its token on requests.
//
// The provider is the authorization server. A renewal gets the next token without
// the user. A login is dead when only the user can get another.
package login
