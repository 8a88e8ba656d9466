package policystack

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Lint is a kind of Problem, by the id that PolicyStack's own validator gives it.
type Lint string

// The kinds of Problem. The catalogue of rules explains each.
const (
	NameTooLong        Lint = "POLICY001"
	NameRepeated       Lint = "POLICY002"
	TemplateNameShared Lint = "POLICY003"
	PolicyRefDangles   Lint = "POLICY010"
	DependencyUnmet    Lint = "POLICY011"
	ConverterMissing   Lint = "POLICY020"
	ConverterUnused    Lint = "POLICY021"
	ValueInvalid       Lint = "POLICY030"
	KeyUnread          Lint = "POLICY031"
	OperatorMalformed  Lint = "POLICY032"
	PruningUnsafe      Lint = "POLICY033"
	VersionInLayer     Lint = "POLICY034"
	LayerKeyUnknown    Lint = "POLICY035"
	SetMemberUnknown   Lint = "POLICY040"
	FleetFileMalformed Lint = "POLICY050"
	LibrariesDiffer    Lint = "POLICY060"
	StackKeyDiffers    Lint = "POLICY090"
	ElementNameClashes Lint = "POLICY091"
	RenderFailed       Lint = "RENDER000"
)

// A Problem is one error or warning about an element. The same one may be listed more than once.
type Problem struct {
	Lint     Lint
	Severity diag.Severity
	Pos      diag.Pos
	Message  string
	// Fix is empty where the usual one for the Lint will do.
	Fix string
	// fatal is set if no correct object can be rendered, even if the finding is waived.
	fatal bool
}

// Problems are in the order in which they were found.
type Problems []*Problem

// Err returns the first problem that prevents rendering, or nil.
func (ps Problems) Err() error {
	for _, p := range ps {
		if p.fatal {
			return diag.Errorf(p.Pos, "%s (%s)", p.Message, p.Lint)
		}
	}
	return nil
}

func (p *Problem) fixf(format string, args ...any) { p.Fix = fmt.Sprintf(format, args...) }

// suggest makes the nearest of the candidates the fix, if there are any.
func (p *Problem) suggest(what, name string, candidates []string) {
	if nearest, _ := diag.Nearest(name, candidates); nearest != "" {
		p.fixf("the nearest %s is %s", what, nearest)
	}
}

// fixTypo makes the fix the candidate that name is a typo of, or else the usual one.
func (p *Problem) fixTypo(name string, candidates []string, usual string) {
	p.Fix = usual
	if nearest, typo := diag.Nearest(name, candidates); typo && nearest != name {
		p.fixf("rename it to %s, or %s", nearest, usual)
	}
}

type report struct {
	problems Problems
	// fallback is the position for a problem in values that come from no file.
	fallback diag.Pos
}

func (r *report) add(severity diag.Severity, lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	p := &Problem{Lint: lint, Severity: severity, Pos: pos.Or(r.fallback), Message: fmt.Sprintf(format, args...)}
	r.problems = append(r.problems, p)
	return p
}

func (r *report) errorf(lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	return r.add(diag.Error, lint, pos, format, args...)
}

func (r *report) warnf(lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	return r.add(diag.Warning, lint, pos, format, args...)
}

func (r *report) fatalf(lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	p := r.errorf(lint, pos, format, args...)
	p.fatal = true
	return p
}
