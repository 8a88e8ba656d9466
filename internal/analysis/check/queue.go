package check

var queueRules []Rule
