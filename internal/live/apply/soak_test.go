package apply_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// TestRandomFaults runs a few seeded schedules, or as many as GPUFLEET_SOAK says.
// Whatever happened to the runs before it, one calm run must end at the fleet.
func TestRandomFaults(t *testing.T) {
	schedules := 40
	if n, err := strconv.Atoi(os.Getenv("GPUFLEET_SOAK")); err == nil {
		schedules = n
	}
	for seed := range uint64(schedules) {
		inWorld(t, fmt.Sprint("seed ", seed), func(_ *testing.T, w *world) {
			dice := rand.New(rand.NewPCG(seed, 0))
			w.settings.Parallel, w.settings.MaxUnavailable = 1+dice.IntN(3), apply.Limit{N: 1 + dice.IntN(4)}
			w.pace.watch, w.pace.migNotice = upTo(dice, 100*time.Millisecond), upTo(dice, 5*time.Second)
			w.pace.podStart, w.pace.migRun = upTo(dice, 10*time.Second), upTo(dice, time.Minute)
			hasDriver := seed%2 == 1
			driver := oldDriver
			if hasDriver {
				w.withDriver().evictsAlways = dice.IntN(2) == 0
				w.named = true
			}
			for i := range 5 {
				w.add(fmt.Sprint("n", i), pick(dice, states)).with("trainer")
			}
			to := pick(dice, states)
			for range 4 {
				if dice.IntN(3) == 0 {
					to = pick(dice, states)
				}
				if hasDriver && dice.IntN(2) == 0 {
					driver = pick(dice, []driverSpec{oldDriver, newDriver, brokenDriver, newManager, tolerant})
					w.installed(driver)
				}
				p := w.process()
				p.before, p.after = chaos(dice, p, false), chaos(dice, p, true)
				_, _ = p.apply(to) // Any end will do, as long as no promise is broken on the way.
				time.Sleep(upTo(dice, time.Minute))
			}
			if driver == brokenDriver {
				w.installed(oldDriver)
			}
			time.Sleep(time.Hour)
			w.do(func() { w.settings.MaxUnavailable.N = 5 })
			for _, name := range w.spentRestarts() {
				_, _ = w.process().apply(to, name) // It may fail once more.
			}
			w.finish(to)
			w.expectDriversCurrent()
		})
	}
}

// spentRestarts returns the nodes that had their one restart while a fault lasted.
func (w *world) spentRestarts() (names []string) {
	w.do(func() {
		names = slices.DeleteFunc(w.names(), func(name string) bool {
			n := w.machines[name].node
			return !strings.Contains(journalOf(n), `"restarted"`) || givenUp(n)
		})
	})
	return names
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func upTo(dice *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(d)))
}

// chaos injects a fault at about one write in six. Each fault that lasts ends by itself.
func chaos(dice *rand.Rand, p *process, committed bool) func(write) error {
	return func(w write) error {
		m := w.machine
		lasting := func(set func(on bool)) {
			set(true)
			p.world.after(upTo(dice, 20*time.Minute), func() { set(false); m.changed() })
		}
		switch roll := dice.IntN(160); {
		case roll < 3:
			return p.kill()
		case roll < 9:
			return pick(dice, passingErrors)
		case m == nil || m.gone || !committed:
		case roll == 9 && m.node.Name < "n3": // A manager that is restarted after the release would fail for good.
			m.unknownKeys = dice.IntN(3)
		case roll == 10:
			lasting(func(on bool) { m.mute = on })
		case roll == 11:
			lasting(func(on bool) { m.silentManager = on })
		case roll == 12:
			lasting(func(on bool) { m.blockedByPDB = on })
		case roll == 13:
			lasting(func(on bool) { m.wrongGeometry = on })
		case roll == 14:
			m.remove()
			p.boot(m.node.Name, pick(dice, states))
		case w.step == rollout.Release || w.step == rollout.Relabel || w.kind != "node":
		case roll == 15:
			m.uncordon()
		case roll == 16:
			lasting(func(on bool) {
				m.setReady(map[bool]corev1.ConditionStatus{true: corev1.ConditionUnknown, false: corev1.ConditionTrue}[on])
			})
		case roll == 17 && m.driver == nil:
			lasting(func(on bool) {
				m.editNode(func(n *corev1.Node) {
					if delete(n.Labels, site.LabelDriverUpgrade); on {
						n.Labels[site.LabelDriverUpgrade] = "pod-restart-required"
					}
				})
			})
		case roll == 18 && w.step != rollout.Advertise:
			m.late = map[string]time.Time{"late": time.Now()}
			m.schedule("late")
		case roll == 19 && m.node.Name >= "n3" && m.pods[managerDaemon] != nil:
			m.terminate(m.pods[managerDaemon])
		}
		return nil
	}
}
