package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/check"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

// shownWarnings is how many lines of stdio's log the report has.
const shownWarnings = 5

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [flags] URL",
		Short: "Report what a server does, and which flags it needs",
		Long: `Connect as a client would, and report what the server does. Each problem comes
with the flag or Go option that helps.

It takes every flag of stdio, so a host's arguments can be pasted in, but makes no login.
It calls no tool, ends within about 10 s, and exits with 1 if no client could work.`,
		Example: `  resilientmcp check https://mcp.example.com/mcp
  resilientmcp check --json --header 'X-Api-Key: ${API_KEY}' https://mcp.example.com/mcp`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	return withServer(cmd, func(cmd *cobra.Command, s *upstream.Server) error {
		return runCheck(cmd, s, *asJSON)
	}, addStdioFlags)
}

func runCheck(cmd *cobra.Command, s *upstream.Server, asJSON bool) error {
	authorized, err := s.OpenCredentials()
	if errors.Is(err, upstream.ErrPlainHTTP) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	defer authorized.Close()
	options := check.Options{URL: s.URL, Header: s.Header, Secrets: s.Secrets, Base: s.Network(), Transport: s.Options, POSTOnly: s.Config.POSTOnly}
	options.Mode, options.Login = s.Config.Transport, authorized.Options()
	if authorized.HasLogin() {
		options.Authorized = authorized
	}

	report := check.Run(cmd.Context(), options)
	if cmd.Context().Err() != nil {
		return errors.New("the check was interrupted")
	}
	log := logs.FileOf(s.URL)
	report.Log, report.LastWarnings = string(log), log.LastWarnings(shownWarnings)
	write := report.WriteText
	if asJSON {
		write = report.WriteJSON
	}
	err = write(cmd.OutOrStdout())
	if err != nil {
		return err
	}
	if !report.Usable {
		return errors.New("no client could work: " + report.Problems[len(report.Problems)-1].What)
	}
	return nil
}
