package gpu

// A shape is a profile without its name, which depends on the GPU's memory.
type shape struct {
	compute, memory int
	starts          []int
}

// GPUs with seven compute slices and eight memory slices.
var (
	oneG       = shape{1, 1, []int{0, 1, 2, 3, 4, 5, 6}}
	oneGDouble = shape{1, 2, []int{0, 2, 4, 6}}
	twoG       = shape{2, 2, []int{0, 2, 4}}
	threeG     = shape{3, 4, []int{0, 4}}
	fourG      = shape{4, 4, []int{0}}
	sevenG     = shape{7, 8, []int{0}}
)

// GPUs with four compute slices. The RTX PRO 6000 counts its memory in twelfths.
var (
	a30Quarter = shape{1, 1, []int{0, 1, 2, 3}}
	a30Half    = shape{2, 2, []int{0, 2}}
	a30Whole   = shape{4, 4, []int{0}}
	rtxQuarter = shape{1, 3, []int{0, 3, 6, 9}}
	rtxHalf    = shape{2, 6, []int{0, 6}}
	rtxWhole   = shape{4, 12, []int{0}}
)

// GPUs with two compute slices.
var (
	oneOfTwo = shape{1, 1, []int{0, 1}}
	twoOfTwo = shape{2, 2, []int{0}}
)

// named returns a profile that can have an instance at every start at the same time.
func (s shape) named(name string) Profile {
	return Profile{Name: name, ComputeSlices: s.compute, MemorySlices: s.memory, Max: len(s.starts), Starts: s.starts}
}

// once returns a profile that is limited to one instance per GPU.
func (s shape) once(name string) Profile {
	p := s.named(name)
	p.Max = 1
	return p
}

// sevenSlices completes a model that is partitioned like the A100, given the names of its profiles.
func sevenSlices(m Model, one, oneDouble, two, three, four, seven string) *Model {
	m.ComputeSlices = 7
	m.MemorySlices = 8
	m.Profiles = []Profile{
		oneG.named(one), oneG.once(one + "+me"), oneGDouble.named(oneDouble),
		twoG.named(two), threeG.named(three), fourG.named(four), sevenG.named(seven),
	}
	m.Balanced = Geometry{one: 2, two: 1, three: 1}
	return &m
}
