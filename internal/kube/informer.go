package kube

import (
	"context"
	"fmt"
	"sync/atomic"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// An informer keeps a cache of one kind up to date. If its watch breaks, it lists what it missed and watches again.
type informer struct {
	Kind
	store cache.Indexer
	stop  context.CancelFunc
	// filled is closed once the handler has seen the first list.
	filled <-chan struct{}
	// first gets the outcome of the first list or, if that succeeds, of the first watch.
	first chan attempt
	// last is the latest attempt, and is nil before the first.
	last atomic.Pointer[attempt]
}

// An attempt is a list that failed, or a watch that began or failed to.
type attempt struct {
	isWatch bool
	err     error
}

// inform starts an informer, which runs until ctx ends. It calls changed after the first attempt, and whenever an
// attempt's error differs from the previous one's.
func (c *Cluster) inform(ctx context.Context, k Kind, keep filter, handler cache.ResourceEventHandler, changed func()) *informer {
	i := &informer{Kind: k, first: make(chan attempt, 1)}
	note := func(a attempt) {
		before := i.last.Swap(&a)
		if before == nil {
			i.first <- a
		}
		if before == nil || fmt.Sprint(before.err) != fmt.Sprint(a.err) {
			changed()
		}
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger:   &klog.Logger{},
		Handler:  handler,
		Indexers: cache.Indexers{byNode: indexByNode},
		ListerWatcher: pagedOnly{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				items, version, err := c.list(ctx, k, keep)
				if err != nil {
					note(attempt{err: err})
				}
				return &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: items}, err
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				w, err := c.watch(ctx, k, keep, options)
				note(attempt{isWatch: true, err: err})
				return w, err
			},
		}},
	})
	i.store = store.(cache.Indexer)
	i.filled = controller.HasSyncedChecker().Done()
	ctx, i.stop = context.WithCancel(ctx)
	go controller.RunWithContext(unlogged(ctx))
	return i
}

func (c *Cluster) watch(ctx context.Context, k Kind, keep filter, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	options.FieldSelector = k.fields
	w, err := c.openWatch(ctx, k, options)
	if err != nil {
		return nil, err
	}
	return newFilteredWatch(w, compacting(keep)), nil
}

func (c *Cluster) openWatch(ctx context.Context, k Kind, options metav1.ListOptions) (watch.Interface, error) {
	if _, typed := c.clients[k.GroupVersion()]; !typed {
		return c.Custom.Resource(k.GroupVersionResource).Watch(ctx, options)
	}
	return inServedVersion(c, k, func(client *rest.RESTClient) (watch.Interface, error) {
		request := client.Get().NamespaceIfScoped(k.namespace, k.namespace != "").Resource(k.Resource)
		return request.VersionedParams(&options, c.Params).Watch(ctx)
	})
}

// A filteredWatch passes on what a filter keeps. Unlike watch.Filter, it ends
// when it is stopped with an event still unread.
type filteredWatch struct {
	*watch.ProxyWatcher
	source watch.Interface
}

func newFilteredWatch(source watch.Interface, keep filter) filteredWatch {
	events := make(chan watch.Event)
	w := filteredWatch{watch.NewProxyWatcher(events), source}
	go func() {
		defer close(events)
		for e := range source.ResultChan() {
			if e.Type != watch.Bookmark && e.Type != watch.Error {
				e.Object = keep(e.Object)
				if e.Object == nil {
					continue
				}
			}
			select {
			case events <- e:
			case <-w.StopChan():
				return
			}
		}
	}()
	return w
}

func (w filteredWatch) Stop() {
	w.ProxyWatcher.Stop()
	w.source.Stop()
}

// pagedOnly makes an informer use our paged list, which works on any etcd, and never a streaming list.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }
