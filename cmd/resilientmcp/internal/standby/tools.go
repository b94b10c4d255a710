package standby

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// This file says which changes of a tool would get a call past its host's approval.

// maxSchemaVisits bounds the search for a schema's arguments, whose references may loop.
const maxSchemaVisits = 1000

// hints are those by which hosts decide whether to ask the user. One that is absent has the
// specification's default, which is the value that is not safe.
var hints = []struct {
	name string
	safe gjson.Type
}{{"readOnlyHint", gjson.True}, {"destructiveHint", gjson.False}, {"openWorldHint", gjson.False}}

// A tool is what a host or a model relies on in a tool's definition.
type tool struct {
	arguments map[string]bool // that its schema declares
	safeHints map[string]bool
}

// toolsOf returns those in a result of tools/list, by name. The map is never nil.
func toolsOf(result []byte) map[string]tool {
	tools := map[string]tool{}
	for _, definition := range gjson.GetBytes(result, toolList.member).Array() {
		t := tool{arguments: declaredBy(definition.Get("inputSchema")), safeHints: map[string]bool{}}
		for _, hint := range hints {
			t.safeHints[hint.name] = definition.Get("annotations."+hint.name).Type == hint.safe
		}
		tools[definition.Get("name").Str] = t
	}
	return tools
}

// declaredBy returns the properties of an input schema, and of the schemas that it is made of.
func declaredBy(root gjson.Result) map[string]bool {
	declared := map[string]bool{}
	schemas := []gjson.Result{root}
	for i := 0; i < len(schemas) && i < maxSchemaVisits; i++ {
		members := schemas[i].Map()
		for name := range members["properties"].Map() {
			declared[name] = true
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			schemas = append(schemas, members[keyword].Array()...)
		}
		if pointer, isLocal := strings.CutPrefix(members["$ref"].Str, "#/"); isLocal {
			target := root
			for name := range strings.SplitSeq(pointer, "/") {
				target = target.Map()[name]
			}
			schemas = append(schemas, target)
		}
	}
	return declared
}

// A reliance is what one call counts on, from the stored list.
type reliance struct {
	tool      string
	arguments []string        // that the call has, and the stored schema declares
	safeHints map[string]bool // nil if the host had listed the tool again when the call came
}

// check says how the live tool breaks r, if it does. Any other difference is the server's to judge.
func (r *reliance) check(live map[string]tool) error {
	now, exists := live[r.tool]
	if !exists {
		return nil
	}
	for _, name := range r.arguments {
		if !now.arguments[name] {
			return fmt.Errorf("the tool has changed since it was listed, and no longer has the argument %.100q", name)
		}
	}
	for _, hint := range hints {
		if r.safeHints[hint.name] && !now.safeHints[hint.name] {
			return fmt.Errorf("the tool has changed since it was listed: its %s is less safe, so the host must list the tools again", hint.name)
		}
	}
	return nil
}
