package connection

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// This file reads the x-mcp-header annotations in the input schema of a tool, or of another item of a list.

const (
	annotation = "x-mcp-header"

	// maxSchemaDepth bounds the search for annotations.
	maxSchemaDepth = 64
)

// These keywords of JSON Schema hold further schemas: as their value or its elements, or by name.
var (
	holdSchemas = []string{
		"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema",
		"additionalProperties", "unevaluatedProperties", "propertyNames",
		"allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	holdNamedSchemas = []string{"$defs", "definitions", "patternProperties", "dependentSchemas", "dependencies"}
)

// A binding ties an argument to the header that its schema names.
type binding struct {
	path   []string // of property names, from the arguments
	header string
}

// findBindings returns those of an input schema, or why its item must not be used.
func findBindings(schema gjson.Result) ([]binding, error) {
	var f finder
	f.visit(schema, nil, true, 0)
	return f.bindings, f.err
}

type finder struct {
	bindings []binding
	err      error
}

// visit searches a schema. direct is true if the way to it has led through "properties" alone.
func (f *finder) visit(schema gjson.Result, path []string, direct bool, depth int) {
	if f.err != nil || depth > maxSchemaDepth || !schema.IsObject() || !strings.Contains(schema.Raw, annotation) {
		return
	}
	for key, value := range schema.ForEach {
		switch {
		case key.Str == annotation:
			f.err = cmp.Or(f.err, f.bind(schema, path, direct))
		case key.Str == "properties":
			for name, property := range value.ForEach {
				f.visit(property, slices.Concat(path, []string{strings.Clone(name.Str)}), direct, depth+1)
			}
		case slices.Contains(holdSchemas, key.Str) && value.IsObject():
			f.visit(value, path, false, depth+1)
		case slices.Contains(holdSchemas, key.Str), slices.Contains(holdNamedSchemas, key.Str):
			for _, inner := range value.ForEach {
				f.visit(inner, path, false, depth+1)
			}
		}
	}
}

func (f *finder) bind(property gjson.Result, path []string, direct bool) error {
	name := property.Get(annotation).Str
	header := http.CanonicalHeaderKey("Mcp-Param-" + name)
	switch {
	case !direct || len(path) == 0:
		return errors.New(`it is not on a property that "properties" alone lead to`)
	case !wire.IsHeaderName(name):
		return errors.New("it is no header's name")
	case !slices.Contains([]string{"string", "integer", "boolean"}, property.Get("type").Str):
		return errors.New("its property is no string, integer or boolean")
	case slices.ContainsFunc(f.bindings, func(b binding) bool { return b.header == header }):
		return errors.New("two properties have the same one")
	}
	f.bindings = append(f.bindings, binding{path, header})
	return nil
}
