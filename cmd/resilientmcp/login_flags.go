package main

import (
	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

// addCredentialFlags adds the flags for credentials that every subcommand takes.
func addCredentialFlags(*cobra.Command, *upstream.LoginConfig) {}

// addStdioLoginFlags adds the flags with which stdio logs in.
func addStdioLoginFlags(*cobra.Command, *upstream.LoginConfig) {}
