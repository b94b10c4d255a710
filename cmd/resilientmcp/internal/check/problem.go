package check

import (
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Problem is something that the server does which troubles clients.
type Problem struct {
	What   string `json:"what"`
	Advice string `json:"advice"`
	Flag   string `json:"flag,omitempty"`   // of the command, if one helps
	Option string `json:"option,omitempty"` // of the Go package, if one helps
}

const (
	headerFlag      = `--header "Name: value"`
	retryWindowFlag = "--retry-window DURATION"
	versionFlag     = "--protocol-version VERSION"
	newClient       = "NewClient"
)

func (c *checker) add(p Problem) {
	if !slices.Contains(c.report.Problems, p) {
		c.report.Problems = append(c.report.Problems, p)
	}
}

// mended is a problem that the transport deals with by default.
func mended(what string) Problem {
	return Problem{What: what, Advice: "No flag is needed: resilientmcp stdio and resilientmcp proxy mend this by default.", Option: newClient}
}

func passingFault(what string) Problem {
	return Problem{
		What:   what,
		Advice: "Reads are resent by default. A tool call is resent only on proof that it did not run, which some gateways give.",
		Flag:   "--trust-gateways", Option: "WithTrustedGateways",
	}
}

func postOnly(what, advice string) Problem {
	return Problem{What: what, Advice: advice, Flag: "--post-only", Option: "WithPOSTOnly"}
}

func pinVersion(what, version string) Problem {
	return Problem{What: what, Advice: "Pin the version, so that the probe is never sent.", Flag: "--protocol-version " + version, Option: "WithProtocolVersion"}
}

func statelessOnly(evidence string) Problem {
	return Problem{
		What: "the server speaks the stateless protocol alone (" + evidence + "), so most hosts cannot use it",
		Advice: "Use a client that speaks " + mcp.FirstStatelessVersion + ", with no version pinned, or ask the server's owner to serve initialize too. " +
			"resilientmcp does not translate between the two.",
	}
}

func notMCP(what string) Problem {
	return Problem{
		What:   what + ", which is not MCP",
		Advice: "Check the URL's path, which often ends in /mcp. If a gateway's page stands in the way, give the gateway's credentials.",
		Flag:   headerFlag,
	}
}

func serversFault(what string) Problem {
	return Problem{What: what, Advice: "No flag helps: only the server's owner can mend this."}
}
