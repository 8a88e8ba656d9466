package repo

import "regexp"

var sample = regexp.MustCompile(`(?i)example|sample|template|schema`)

// IsSample reports whether a file's name says that it only shows what to write.
func IsSample(name string) bool { return sample.MatchString(name) }
