//go:build realparts

package login

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// With loginFirst a scenario runs login and then stdio. Otherwise stdio is on its own.
const loginFirst = "login"

func TestConformanceOfLogins(t *testing.T) {
	notPlanned := []string{"auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer"}
	mustBeRefused := []string{
		"auth/resource-mismatch", "auth/metadata-issuer-mismatch", "auth/scope-retry-limit",
		"auth/iss-supported-missing", "auth/iss-wrong-issuer", "auth/iss-unexpected", "auth/iss-normalized",
	}
	logins := func(scenarios []string) []string {
		return slices.DeleteFunc(scenarios, func(name string) bool { return !strings.HasPrefix(name, "auth/") })
	}
	for _, first := range []string{loginFirst, "stdio"} {
		t.Run(first, func(t *testing.T) {
			report := parts.RunSuite(t, fmt.Sprintf("%q %s %q %s", os.Args[0], asConformanceClient, parts.BuildCommand(t), first))
			assert.Len(t, logins(report.Passed), 29)
			assert.ElementsMatch(t, notPlanned, logins(report.Failed))
			assert.Subset(t, slices.Concat(notPlanned, mustBeRefused), logins(report.GaveUp))
			if t.Failed() {
				t.Log(report.Output)
			}
		})
	}
}

// runScenario is the suite's client: go-sdk's, with the command as its server.
func runScenario(command, first, server string) error {
	scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	if !strings.HasPrefix(scenario, "auth/") {
		return fmt.Errorf("%s is not about logging in", scenario)
	}
	home, err := os.MkdirTemp("", "conformance")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	flags, err := flagsFor(scenario, home)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), parts.Patience)
	defer cancel()
	prepare := func(args ...string) *exec.Cmd {
		cmd := parts.Command(ctx, slices.Concat([]string{command}, args, []string{server})...)
		cmd.Env = slices.Concat(cmd.Env, homeVariables(home), []string{scriptedBrowser()})
		cmd.Stderr = os.Stderr
		return cmd
	}
	if first == loginFirst {
		err = prepare(append([]string{"login"}, flags...)...).Run()
		if err != nil {
			return err
		}
		flags = nil // the login remembers them
	}

	stdio := append([]string{"stdio"}, flags...)
	err = callTestTool(ctx, prepare(stdio...))
	if err != nil && first != loginFirst {
		// A probe causes no login, so a server of the stateless protocol alone needs a second start.
		err = callTestTool(ctx, prepare(stdio...))
	}
	return err
}

func callTestTool(ctx context.Context, stdio *exec.Cmd) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: stdio}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.ListTools(ctx, nil)
	if err != nil {
		return err
	}
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "test-tool", Arguments: struct{}{}})
	return err
}

// flagsFor returns the flags for the client that the scenario hands its user, if any.
func flagsFor(scenario, home string) ([]string, error) {
	var given struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Key    string `json:"private_key_pem"`
	}
	_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given) // most scenarios have none
	switch scenario {
	case "auth/basic-cimd":
		return []string{"--client-id", "https://conformance-test.local/client-metadata.json"}, nil
	case "auth/pre-registration":
		return []string{"--client-id", given.ID, "--client-secret", given.Secret}, nil
	case "auth/client-credentials-basic":
		return []string{"--client-credentials", "--client-id", given.ID, "--client-secret", given.Secret}, nil
	case "auth/client-credentials-jwt":
		key := filepath.Join(home, "key.pem")
		return []string{"--client-credentials", "--client-id", given.ID, "--client-key", key}, os.WriteFile(key, []byte(given.Key), 0o600)
	}
	return nil, nil
}
