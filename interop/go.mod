module github.com/resilientmcp/resilientmcp/interop

go 1.25.5

require github.com/resilientmcp/resilientmcp v0.0.0

replace github.com/resilientmcp/resilientmcp => ../
