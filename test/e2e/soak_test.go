package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// TestRandomFaults runs one seeded schedule, and one more for each hundred of
// GPUFLEET_SOAK, as each takes as long as a thousand of those in memory.
func TestRandomFaults(t *testing.T) {
	soak, _ := strconv.Atoi(os.Getenv("GPUFLEET_SOAK"))
	setups := []setup{timeSliced, pluginMIG, draWhole, draSevens, draHalves}
	faults := []proxy.Fault{proxy.Drop, proxy.LoseReply, proxy.Conflict, proxy.TooManyRequests, proxy.ServerError}
	steps := []string{"cordon", "withdraw", "reshape", "advertise", "release"}
	scenario := scenarios(t)
	for seed := range uint64(1 + soak/100) {
		scenario(fmt.Sprint("seed ", seed), whole, 3, func(_ *testing.T, r *rig) {
			var mu sync.Mutex
			dice := rand.New(rand.NewPCG(seed, 0))
			roll := func(sides int) int {
				mu.Lock()
				defer mu.Unlock()
				return dice.IntN(sides)
			}
			var to setup
			for range 4 {
				to = setups[roll(len(setups))]
				r.want(to)
				p := r.apply("--parallel=2", "--max-unavailable=2")
				p.fate = func(write) proxy.Fault {
					if n := roll(5 * len(faults)); n < len(faults) {
						return faults[n]
					}
					return proxy.Pass
				}
				p.reaches(breakpoint{steps[roll(len(steps))], roll(2) == 0})
				p.kill()
				r.expireLease()
			}
			r.finish(to)
		})
	}
}
