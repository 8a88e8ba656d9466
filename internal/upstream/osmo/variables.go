package osmo

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

// The variables of a request.
const (
	userCPU      = "USER_CPU"
	userGPU      = "USER_GPU"
	userClass    = "USER_GPU_CLASS"
	userMemory   = "USER_MEMORY"
	userStorage  = "USER_STORAGE"
	userCache    = "USER_CACHE"
	userExcluded = "USER_EXCLUDED_NODES"
)

// The variables of a node.
const (
	nodeCPU       = "K8_CPU"
	nodeGPU       = "K8_GPU"
	nodeMemory    = "K8_MEMORY"
	nodeStorage   = "K8_STORAGE"
	nodeProduct   = "K8_GPU_PRODUCT"
	nodeDriver    = "K8_GPU_CUDA_DRIVER"
	nodeGPUMemory = "K8_GPU_MEMORY"
)

var (
	nodeNames = []string{nodeCPU, nodeGPU, nodeMemory, nodeStorage, nodeProduct, nodeDriver, nodeGPUMemory}
	// sizeUnits are the suffixes of the variables that give a size as a number, such as USER_MEMORY_Gi.
	sizeUnits = []string{"Ti", "Gi", "Mi", "Ki", "B", "m"}
)

// variables are Jinja's values, by name. Nil is None.
type variables map[string]any

func (v variables) lookup(name string) (any, bool) {
	value, defined := v[name]
	return value, defined
}

// A request is what a task or a pod asks for. What it leaves out is nil or empty.
type request struct {
	cpu, gpu, class        any
	memory, storage, cache string
	excluded               []string
}

// variables returns every variable of a request, with nil for what it leaves out.
func (r request) variables() variables {
	vars := make(variables, 24)
	vars[userCPU] = r.cpu
	vars[userGPU] = r.gpu
	vars[userClass] = r.class
	vars[userExcluded] = "ARRAY:[" + strings.Join(r.excluded, ",") + "]"
	vars[userCache] = cacheOf(r.cache, r.storage)
	vars.addSize(userMemory, r.memory)
	vars.addSize(userStorage, r.storage)
	return vars
}

func (v variables) addSize(name, text string) {
	q, given := parseQuantity(text)
	add := func(suffix string, value any) {
		if !given {
			value = nil
		}
		v[name+suffix] = value
	}
	add("", text)
	add("_VAL", q.digits)
	add("_UNIT", q.unit)
	for _, unit := range sizeUnits {
		add("_"+unit, q.in(unit))
	}
}

// cacheOf returns the size of a task's cache. cache may be a percentage of the storage, and defaults to 90%.
func cacheOf(cache, storage string) string {
	percent, relative := percentage(cmp.Or(cache, "90%"))
	if !relative {
		return cache
	}
	q, _ := parseQuantity(storage)
	return strconv.FormatFloat(math.Floor(q.number*(percent/100)), 'f', 0, 64) + cmp.Or(q.unit, "MiB")
}

func percentage(text string) (float64, bool) {
	digits, relative := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(digits, 64)
	return math.Floor(percent), relative && err == nil && percent >= 0 && percent < 101
}

// kibibytes writes a number of bytes as OSMO does.
func kibibytes(bytes float64) string { return jinja.Text(bytes/1024) + "Ki" }
