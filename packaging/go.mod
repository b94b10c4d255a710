module github.com/resilientmcp/resilientmcp/packaging

go 1.25.5

require github.com/stretchr/testify v1.12.1

require go.yaml.in/yaml/v3 v3.0.5 // indirect
