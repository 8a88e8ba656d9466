package terraform_test

import (
	"strings"
	"testing"
)

// The results are those of the console of OpenTofu 1.11.5.
func TestEvaluatesAsOpenTofuDoes(t *testing.T) {
	for _, c := range []struct{ expression, want string }{
		{`true ? {a = true, b = "x"} : {}`, `{"a":"true","b":"x"}`},
		{`true ? {a = 1} : {}`, `{"a":1}`},
		{`false ? "a" : 1`, `"1"`},
		{`true ? [1, 2] : []`, `[1,2]`},
		{`true ? {a = {b = 1}, c = 2} : null`, `{"a":{"b":1},"c":2}`},
		{`[for k, v in toset(["b", "a"]) : "${k}=${v}"]`, `["a=a","b=b"]`},
		{`[for k, v in {b = 1, a = 2} : "${k}=${v}" if v > 0]`, `["a=2","b=1"]`},
		{`{for v in ["a", "b", "a"] : v => 1...}`, `{"a":[1,1],"b":[1]}`},
		{`merge({a = 1, b = {c = 1}}, null, {b = {d = 2}})`, `{"a":1,"b":{"d":2}}`},
		{`merge([{a = 1}, {b = 2}]...)`, `{"a":1,"b":2}`},
		{`lookup({a = null}, "a", 1)`, `null`},
		{`lookup({a = 1}, "b", 2)`, `2`},
		{`coalesce("", null, "x")`, `"x"`},
		{`compact(["a", "", null])`, `["a"]`},
		{`flatten([[1], [[2]], 3])`, `[1,2,3]`},
		{`concat(["a"], [1])`, `["a",1]`},
		{`try(tonumber("x"), 7)`, `7`},
		{`can({}.a)`, `false`},
		{`"${1.5 * 2}-${7 / 2}-${true}"`, `"3-3.5-true"`},
		{`"1" == 1`, `false`},
		{`1 + "2"`, `3`},
		{`!false && 1 < 2`, `true`},
		{`join(",", [1, "a"])`, `"1,a"`},
		{`replace("a.b.c", ".", "\\.")`, `"a\\.b\\.c"`},
		{`format("%s-%03d", "a", 7)`, `"a-007"`},
		{`indent(2, "a\nb\n")`, `"a\n  b\n  "`},
		{`length("héllo")`, `5`},
		{`length({a = 1})`, `1`},
		{`[{a = 1}, {a = 2}][*].a`, `[1,2]`},
		{`one([])`, `null`},
		{`element(["a", "b"], 3)`, `"b"`},
		{`jsondecode(jsonencode({a = [1, null]}))`, `{"a":[1,null]}`},
		{`trimspace(" a\n")`, `"a"`},
		{`chomp("a\n\n")`, `"a"`},
		{`contains(keys({a = 1}), "a")`, `true`},
		{`anytrue([false, true])`, `true`},
		{`alltrue([])`, `true`},
		{`startswith("abc", "ab")`, `true`},
		{`tostring(4)`, `"4"`},
		{`zipmap(["a"], [1])`, `{"a":1}`},
		{`split(",", "a,b")`, `["a","b"]`},
		{`distinct([1, 1, 2])`, `[1,2]`},
		{`tomap({a = 1, b = "x"})`, `{"a":"1","b":"x"}`},
		{`"%{ for i, v in ["a", "b"] ~} ${i}${v} %{~ endfor }"`, `"0a1b"`},
		{`"%{ if 1 > 2 }a%{ else }b%{ endif }"`, `"b"`},
		{`length(regexall("a", "aa")) > 0`, `true`},
	} {
		if got := describe(t, release("gpu-operator", "["+c.expression+"]")); !strings.Contains(got, "a: ["+c.want+"]  ") {
			t.Errorf("%s: want %s, got\n%s", c.expression, c.want, got)
		}
	}
}
