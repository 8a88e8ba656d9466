package check

var elementRules []Rule
