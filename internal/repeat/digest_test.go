package repeat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestWhichArgumentsAreTheSame(t *testing.T) {
	groups := [][]string{
		{``, `null`, `{}`, ` { } `},
		{`{"a":1,"b":{"c":[1,{"d":2,"e":3}]}}`, "{ \"b\" : {\"c\":[ 1 ,\r\n{\"e\":3,\"d\":2}]},\t\"a\":1 }"},
		{`{"a":"é/\"}"}`, `{"\u0061":"\u00e9\/\u0022}"}`},
		{`{"a":1}`}, {`{"a":"1"}`}, {`{"a":[1]}`}, {`{"a":[[1]]}`}, {`{"a":1.0}`}, {`{"":1}`}, {`[1]`},
		{`{"a":{}}`}, {`{"a":[]}`}, {`{"a":""}`}, {`{"a":null}`}, {`{"a":[{}]}`}, {`{"a":[[]]}`},
		{`{"a":[1,2]}`}, {`{"a":[2,1]}`}, {`{"a":[12]}`}, {`{"a":[[1],2]}`}, {`{"a":[1,[2]]}`},
		{`{"o":{"a":1,"b":2}}`}, {`{"o":{"a":2,"b":1}}`}, {`{"o":{"a":"b"}}`}, {`{"o":{"b":"a"}}`}, {`{"o":["a","b"]}`},
		{`{"a":9007199254740993}`}, {`{"a":9007199254740992}`},
	}
	for i, group := range groups {
		for j, others := range groups {
			for _, other := range others {
				same := digestMembers(gjson.Parse(group[0]), "") == digestMembers(gjson.Parse(other), "")
				assert.Equal(t, i == j, same, "%s and %s", group[0], other)
			}
		}
	}
}
