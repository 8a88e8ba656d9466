package report

import (
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// plainWord matches a word of English or a number, with its punctuation. Markdown sees no
// markup in it, and GitHub no mention, link or reference. Seven digits could be a commit.
var plainWord = regexp.MustCompile(`^\(?(?:[A-Za-z]+(?:['-][a-z]+)*|[0-9]{1,6}%?|→)\)?[,.:;]?$`)

// commitLike matches the letters that GitHub could take for a commit.
var commitLike = regexp.MustCompile(`^\(?[a-fA-F]{7,}\b`)

// punctuated splits a name from the punctuation of the sentence around it.
var punctuated = regexp.MustCompile(`^(\(?)([^()]*[^(),.:;])(\)?[,.:;]?)$`)

// prose returns an untrusted sentence as text, with each word that is not plain English as a code span.
func prose(sentence string) string {
	words := strings.Fields(truncated(view.Safe(sentence)))
	for i, word := range words {
		// A number and a full stop would begin a list.
		startsList := i == 0 && strings.Trim(word, "0123456789") != "" && strings.Trim(word, "0123456789.)") == ""
		if plainWord.MatchString(word) && !commitLike.MatchString(word) && !startsList {
			continue
		}
		if parts := punctuated.FindStringSubmatch(word); parts != nil {
			words[i] = parts[1] + span(parts[2]) + parts[3]
		} else {
			words[i] = span(word)
		}
	}
	return strings.Join(words, " ")
}
