package main

import (
	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

// addCredentialFlags adds the flags for credentials that every subcommand takes.
func addCredentialFlags(cmd *cobra.Command, c *upstream.LoginConfig) {
	flags := cmd.Flags()
	flags.StringVar(&c.HeaderCommand, "header-command", "", "send the headers that the shell command `CMD` prints, as \"Name: value\" lines or a JSON object; it runs again after a 401")
	flags.StringVar(&c.Account, "account", "", "use the login called `NAME`, of several to one URL")
	flags.StringVar(&c.Resource, "resource", "", "use a login for the OAuth resource `URI`, and not for the one that the server names")
	flags.StringVar(&c.ClientID, "client-id", "", "use a login of the registered client `ID`, or of a client metadata document's URL")
	flags.StringArrayVar(&c.AuthorizeParams, "authorize-param", nil, "use a login made with `KEY=VALUE` in the URL of the page to log in on (repeatable)")
}

// addLoginFlags adds the flags that say how to make a login.
func addLoginFlags(cmd *cobra.Command, config *upstream.Config) {
	flags, c := cmd.Flags(), &config.Login
	flags.BoolVar(&c.NoBrowser, "no-browser", false, "open no browser")
	flags.StringVar(&c.ClientSecret, "client-secret", "", "the `SECRET` of --client-id (default $"+login.SecretVariable+", which other users cannot see)")
	flags.StringVar(&c.ClientKey, "client-key", "", "sign for --client-id with the private key in the PEM `FILE`")
	flags.BoolVar(&c.ClientCredentials, "client-credentials", false, "log in as --client-id itself, with no user and no browser")
	flags.StringSliceVar(&c.Scopes, "scope", nil, "ask for `SCOPE`, and not for those that the server names (repeatable)")
	flags.Uint16Var(&c.CallbackPort, "callback-port", 0, "the `PORT` of the redirect URL, http://127.0.0.1:PORT/callback (default any free one)")
	flags.StringVar(&c.RedirectURL, "redirect-url", "", "the registered redirect `URL`, on loopback")
	flags.StringVar(&c.Issuer, "issuer", "", "log in at the authorization server at `URL`, and take its metadata as it is")
	flags.BoolVar(&c.AssumePKCE, "assume-pkce", false, "go on, still with PKCE, if the authorization server does not declare it")
	flags.BoolVar(&c.NoResource, "no-resource", false, "send the authorization server no resource parameter")
	flags.BoolVar(&c.PrivateNetwork, "private-network", false, "reach an authorization server at a private address")
}

// addDeviceFlag adds the one flag of login's that stdio lacks: it has nowhere to show a code.
func addDeviceFlag(cmd *cobra.Command, c *upstream.Config) {
	cmd.Flags().BoolVar(&c.Login.Device, "device", false, "print a code to enter in a browser on any other device")
}

func addRevokeFlag(cmd *cobra.Command, c *upstream.Config) {
	cmd.Flags().BoolVar(&c.Login.NoRevoke, "no-revoke", false, "only remove the login: some providers, such as Google, would revoke the user's other logins too")
}
