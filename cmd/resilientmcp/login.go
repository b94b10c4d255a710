package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

const clientSecretVariable = "RESILIENTMCP_CLIENT_SECRET" //nolint:gosec // It is the variable's name.

// loginFlags are the flags that only login has.
type loginFlags struct {
	noBrowser         bool
	clientID          string
	clientSecret      string
	clientCredentials bool
	scopes            []string
	callbackPort      uint16
	privateNetwork    bool
}

func newLoginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login [flags] URL",
		Short: "Log in to a server with OAuth, for stdio, proxy and check to use",
		Long: `Log in to a server with OAuth, and store the tokens for stdio, proxy and check.

It prints the URL of the page to log in on, opens it in a browser, and waits
for the browser to come back. Running copies of the command take up the new login.`,
		Example: `  resilientmcp login https://mcp.example.com/mcp
  resilientmcp login --client-id my-app --callback-port 8976 https://mcp.example.com/mcp
  ` + clientSecretVariable + `=... resilientmcp login --client-credentials --client-id my-job https://mcp.example.com/mcp`,
	}
	var f loginFlags
	flags := cmd.Flags()
	flags.BoolVar(&f.noBrowser, "no-browser", false, "only print the URL of the page to log in on")
	flags.StringVar(&f.clientID, "client-id", "", "use the registered client `ID`, and do not register one")
	flags.StringVar(&f.clientSecret, "client-secret", "", "that client's `SECRET` (default $"+clientSecretVariable+", which other users cannot see)")
	flags.BoolVar(&f.clientCredentials, "client-credentials", false, "log in as that client itself, with no user and no browser")
	flags.StringSliceVar(&f.scopes, "scope", nil, "ask for `SCOPE`, and not for those that the server names (repeatable)")
	flags.Uint16Var(&f.callbackPort, "callback-port", 0, "the `PORT` of the redirect URL, http://127.0.0.1:PORT/callback (default any free one)")
	flags.BoolVar(&f.privateNetwork, "private-network", false, "fetch OAuth metadata from hosts whose names lead to private addresses")
	return withServer(cmd, f.run)
}

func (f *loginFlags) run(cmd *cobra.Command, s *upstream.Server) error {
	if f.clientID != "" {
		f.clientSecret = cmp.Or(f.clientSecret, os.Getenv(clientSecretVariable))
	}
	switch {
	case f.clientID == "" && (f.clientCredentials || f.clientSecret != ""):
		return usageErrorf("--client-credentials and --client-secret need --client-id")
	case f.clientCredentials && f.clientSecret == "":
		return usageErrorf("--client-credentials needs the client's secret, in $%s or --client-secret", clientSecretVariable)
	case !s.MaySendCredentials():
		return usageErrorf("a login is a credential, and %w", upstream.ErrPlainHTTP)
	}

	oauth := s.OAuthClient()
	if f.privateNetwork {
		unguarded := resilientmcp.NewClient(s.Base, s.Options...)
		unguarded.Timeout = oauth.Timeout
		oauth = unguarded
	}
	err := login.LogIn(cmd.Context(), login.Options{
		Server:            s.URL,
		Header:            s.Header,
		Client:            resilientmcp.NewClient(s.Base, s.Options...),
		OAuth:             oauth,
		ClientID:          f.clientID,
		ClientSecret:      f.clientSecret,
		ClientCredentials: f.clientCredentials,
		Scopes:            f.scopes,
		CallbackPort:      int(f.callbackPort),
		ShowPage:          func(page string) { f.showPage(cmd, s, page) },
	})
	if err != nil {
		return err
	}
	tell(cmd, s, "Logged in to "+s.URL.Host+".")
	return nil
}

func (f *loginFlags) showPage(cmd *cobra.Command, s *upstream.Server, page string) {
	tell(cmd, s, "Log in on this page:")
	fmt.Fprintln(cmd.OutOrStdout(), page)
	if f.noBrowser {
		return
	}
	browser.Stdout, browser.Stderr = nil, nil
	// Some openers return only when the browser exits.
	go func() {
		err := browser.OpenURL(page)
		if err != nil {
			s.Logger.Warn("no browser could be opened; open the page yourself", "error", err)
		}
	}()
}

func newLogoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logout [flags] URL",
		Short:   "Remove the stored login to a server",
		Long:    "Remove the stored login to a server, even one that cannot be read. The authorization server is not told.",
		Example: "  resilientmcp logout https://mcp.example.com/mcp",
	}
	return withServer(cmd, func(cmd *cobra.Command, s *upstream.Server) error {
		removed, err := login.LogOut(cmd.Context(), s.URL)
		switch {
		case err != nil:
			return err
		case removed:
			tell(cmd, s, "Logged out of "+s.URL.Host+".")
		default:
			tell(cmd, s, "No login is stored for that URL.")
		}
		return nil
	})
}

// tell says a sentence to the user on standard error, in the format of the logs.
func tell(cmd *cobra.Command, s *upstream.Server, sentence string) {
	if s.Config.LogFormat == logs.JSON {
		logs.New(cmd.ErrOrStderr(), logs.JSON, true).Info(sentence)
		return
	}
	cmd.PrintErrln(sentence)
}
