// Package agent tests the manual's recipe for an agent, under genkit. It is a module outside
// go.work, since genkit needs an older mcp-go than the other modules do.
package agent
