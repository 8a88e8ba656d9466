package e2e

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

func acceptCleanup(t *testing.T, a *acceptRig) {
	a.run(t, "cleans up when it is interrupted, and writes no evidence", func(t *testing.T, a *acceptRig) {
		run, _ := a.hung()
		run.signal(syscall.SIGTERM).signal(os.Interrupt).expect(1, "no evidence was written").expectLeft()
		if _, err := os.Stat(a.evidence); err == nil {
			t.Error("there is evidence")
		}
	})
	a.run(t, "cleans up what it was making when it was interrupted", func(_ *testing.T, a *acceptRig) {
		run, started := a.accept(), make(chan struct{})
		run.fate = func(w write) proxy.Fault {
			if <-started; w.Verb == "create" && w.Resource == "priorityclasses" {
				_ = run.cmd.Process.Signal(os.Interrupt) // expect fails if the signal did not arrive.
			}
			return proxy.Pass
		}
		run.start()
		close(started)
		run.expect(1, "interrupt").expectLeft()
	})
	a.run(t, "finds its objects again when every first reply is lost", func(_ *testing.T, a *acceptRig) {
		run := a.accept(a.pullSecret()...)
		var seen sync.Map
		run.fate = func(w write) proxy.Fault {
			if _, again := seen.LoadOrStore(w.String(), true); again {
				return proxy.Pass
			}
			return proxy.LoseReply
		}
		run.start().expect(0).expectLeft()
	})
	a.run(t, "keeps the evidence, and says what is left, if it may not clean up", func(_ *testing.T, a *acceptRig) {
		run := a.accept()
		run.fate = func(w write) proxy.Fault {
			if w.Verb == "delete" && w.Resource == "priorityclasses" {
				return proxy.Deny
			}
			return proxy.Pass
		}
		run.start().expect(1, "kubectl delete namespace,priorityclass -l gpufleet.dev/accept-run=").expectLeft("PriorityClass")
		a.verify(evidence.Valid, a.fleet)
	})
	a.run(t, "leaves the namespace to somebody else's pod, though it has the Job's labels, but not its pull secret", func(t *testing.T, a *acceptRig) {
		run, sample := a.hung(a.pullSecret()...)
		secret, err := a.Client.CoreV1().Secrets(sample.Namespace).Get(t.Context(), sample.Spec.ImagePullSecrets[0].Name, metav1.GetOptions{})
		if check(t, err); string(secret.Data[corev1.DockerConfigJsonKey]) != `{"auths":{"mirror.example.org":{"auth":"eDp5"}}}` {
			t.Errorf("the pull secret contains %s", secret.Data)
		}
		guest := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "guest", Labels: map[string]string{"job-name": sample.Labels["job-name"]}}, Spec: corev1.PodSpec{
			SecurityContext: sample.Spec.SecurityContext,
			Containers:      []corev1.Container{{Name: "c", Image: "i", SecurityContext: sample.Spec.Containers[0].SecurityContext}},
		}}
		_, err = a.Client.CoreV1().Pods(sample.Namespace).Create(t.Context(), guest, metav1.CreateOptions{})
		check(t, err)
		a.Sim.SetFaults("node-a", sim.Faults{})
		run.expect(0, "stays, as it is in use by pod "+sample.Namespace+"/guest").expectLeft("Namespace")
		a.AwaitRunning(sample.Namespace, "guest")
	})
	a.run(t, "leaves the PriorityClass to a pod elsewhere", func(_ *testing.T, a *acceptRig) {
		run, sample := a.hung()
		a.occupy("borrower", "priorityClassName: "+sample.Namespace+", "+usesNoGPU)
		run.signal(os.Interrupt).expect(1, "in use by pod ml/borrower").expectLeft("PriorityClass")
	})
	a.run(t, "spares an object that has taken the name of its own at the last moment", func(t *testing.T, a *acceptRig) {
		run := a.accept()
		var once sync.Once
		replace := func(name string) {
			classes := a.Client.SchedulingV1().PriorityClasses()
			class, err := classes.Get(t.Context(), name, metav1.GetOptions{})
			if err == nil {
				err = classes.Delete(t.Context(), class.Name, metav1.DeleteOptions{})
			}
			if err == nil {
				class.UID, class.ResourceVersion = "", ""
				_, err = classes.Create(t.Context(), class, metav1.CreateOptions{})
			}
			if err != nil {
				t.Error(err)
			}
		}
		run.fate = func(w write) proxy.Fault {
			if w.Verb == "delete" && w.Resource == "priorityclasses" {
				once.Do(func() { replace(w.Name) })
			}
			return proxy.Pass
		}
		run.start().expect(0).expectLeft("PriorityClass")
	})
	a.run(t, "takes no result from a Job that has replaced its own", func(t *testing.T, a *acceptRig) {
		run, sample := a.hung()
		run.signal(syscall.SIGSTOP)
		jobs := a.Client.BatchV1().Jobs(sample.Namespace)
		job, err := jobs.Get(t.Context(), sample.OwnerReferences[0].Name, metav1.GetOptions{})
		check(t, err)
		check(t, jobs.Delete(t.Context(), job.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		job.UID, job.ResourceVersion, job.Spec.Selector, job.Spec.Template.Labels = "", "", nil, nil
		job, err = jobs.Create(t.Context(), job, metav1.CreateOptions{})
		check(t, err)
		a.Sim.SetFaults("node-a", sim.Faults{})
		a.Eventually(func() error {
			if latest, err := jobs.Get(t.Context(), job.Name, metav1.GetOptions{}); err != nil || latest.Status.Succeeded == 0 {
				return errors.Join(err, errors.New("the other Job has not succeeded"))
			}
			return nil
		})
		run.signal(syscall.SIGCONT).expect(1, "somebody else removed its").expectLeft("Namespace", "PriorityClass", "Job")
	})
}
