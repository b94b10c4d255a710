package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

func newLoginCommand() *cobra.Command {
	return withServer(&cobra.Command{
		Use:   "login [flags] URL",
		Short: "Log in to a server with OAuth, for stdio, proxy and check to use",
		Long: `Log in to a server with OAuth, and store the tokens for stdio, proxy and check.

It prints the URL of the page to log in on, opens it in a browser, and waits
for the browser to come back. Running copies of the command take up the new login.
A login remembers its flags until logout.`,
		Example: `  resilientmcp login https://mcp.example.com/mcp
  resilientmcp login --device https://mcp.example.com/mcp   # over SSH
  resilientmcp login --client-id my-app --callback-port 8976 https://mcp.example.com/mcp
  ` + login.SecretVariable + `=... resilientmcp login --client-credentials --client-id my-job https://mcp.example.com/mcp`,
	}, runLogin, addDeviceFlag, addLoginFlags)
}

func runLogin(cmd *cobra.Command, s *upstream.Server) error {
	if !s.MaySendCredentials() {
		return usageErrorf("a login is a credential, and %w", upstream.ErrPlainHTTP)
	}
	options := s.LoginOptions()
	options.ShowPage = func(page login.Page) error {
		showPage(cmd, s, page)
		return nil // the user can open what was printed
	}
	err := login.LogIn(cmd.Context(), options)
	if err != nil {
		return err
	}
	removeAnswers(s)
	tell(cmd, s, "Logged in to "+s.URL.Host+".")
	return nil
}

func showPage(cmd *cobra.Command, s *upstream.Server, page login.Page) {
	if page.UserCode != "" {
		tell(cmd, s, "Open this page on any device. The code to enter there is "+page.UserCode)
		fmt.Fprintln(cmd.OutOrStdout(), page.URL)
		return
	}
	tell(cmd, s, "Log in on this page:")
	fmt.Fprintln(cmd.OutOrStdout(), page.URL)
	if s.Config.Login.NoBrowser {
		return
	}
	err := login.FindBrowser().Open(page)
	if err != nil {
		s.Logger.Warn("no browser could be opened; open the page yourself", "error", err)
	}
}

func newLogoutCommand() *cobra.Command {
	return withServer(&cobra.Command{
		Use:     "logout [flags] URL",
		Short:   "Remove the stored login to a server",
		Long:    "Remove the stored login to a server, even one that cannot be read, and have its tokens revoked\nwhere the authorization server can.",
		Example: "  resilientmcp logout https://mcp.example.com/mcp",
	}, runLogout, addRevokeFlag)
}

func runLogout(cmd *cobra.Command, s *upstream.Server) error {
	removed, err := login.LogOut(cmd.Context(), s.LoginOptions())
	if err != nil {
		return err
	}
	removeAnswers(s)
	if removed {
		tell(cmd, s, "Logged out of "+s.URL.Host+".")
	} else {
		tell(cmd, s, "No login is stored for that URL and account.")
	}
	return nil
}

// removeAnswers keeps stdio from starting with what the server told the user before.
func removeAnswers(s *upstream.Server) {
	err := answers.Remove(s.URL)
	if err != nil {
		s.Logger.Warn("the server's stored answers could not be removed", "error", err)
	}
}

func newLoginsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logins",
		Short:             "List the stored logins, without their secrets",
		Example:           "  resilientmcp logins",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              runLogins,
	}
}

func runLogins(cmd *cobra.Command, _ []string) error {
	logins, dir, unreadable := login.List()
	if len(logins) == 0 {
		if unreadable == nil {
			cmd.PrintErrln("No login is stored in " + dir + ".")
		}
		return unreadable
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "URL\tACCOUNT\tRESOURCE\tISSUER\tCLIENT\tTOKEN\tSCOPES")
	for _, l := range logins {
		cells := []string{l.Server, l.Account, l.Resource, l.Issuer, l.ClientID, l.State, l.Scopes}
		for i, cell := range cells {
			cells[i] = cmp.Or(cell, "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return cmp.Or(table.Flush(), unreadable)
}

// tell says a sentence to the user on standard error, in the format of the logs.
func tell(cmd *cobra.Command, s *upstream.Server, sentence string) {
	if s.Config.LogFormat == logs.JSON {
		logs.New(cmd.ErrOrStderr(), logs.JSON, true).Info(sentence)
		return
	}
	cmd.PrintErrln(sentence)
}
