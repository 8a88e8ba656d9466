package check

var scalingRules []Rule
