package check

var controllerRules []Rule
