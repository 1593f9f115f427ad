package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tenon-faas/tenon/test/testenv"
)

// shotsVariable names a directory for a picture of each page that is inspected.
const shotsVariable = "TENON_TEST_SCREENSHOTS"

var (
	browserOnce  sync.Once
	browser      context.Context
	browserErr   error
	closeBrowser = func() {}
)

func launchBrowser(program string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	browser, _ = chromedp.NewContext(allocator)
	browserErr = chromedp.Do(browser)
	closeBrowser = func() {
		_ = chromedp.Cancel(browser)
		release()
	}
}

// tab is a window with cookies of its own.
type tab struct {
	t    *testing.T
	ctx  context.Context
	site string
	// warnings counts the page's prompts about unsaved work. Each is dismissed, so the tab stays on the page.
	warnings atomic.Int64
}

// browse opens a tab at the console. The test fails if a script throws, or if the page's Content Security Policy blocks
// anything.
func (s *server) browse(t *testing.T) *tab {
	t.Helper()
	program := testenv.Program(t, "chromium")
	browserOnce.Do(func() { launchBrowser(program) })
	testenv.Must(t, browserErr)
	return newTab(browser, t, s.env["TENON_CONSOLE_URL"], chromedp.WithNewBrowserContext())
}

// sibling opens another tab with the same cookies.
func (b *tab) sibling() *tab {
	b.t.Helper()
	return newTab(b.ctx, b.t, b.site)
}

func newTab(parent context.Context, t *testing.T, site string, options ...chromedp.ContextOption) *tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(parent, options...)
	b := &tab{t: t, ctx: ctx, site: site}
	b.do(chromedp.EmulateViewport(1280, 800))
	b.call(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))
	var listeners sync.WaitGroup
	messages := chromedp.Console(ctx)
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	listeners.Go(func() {
		for message, err := range messages {
			if err != nil {
				continue
			}
			isError := message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException
			if isError && !strings.HasPrefix(message.Text, "Failed to load resource") {
				t.Errorf("the browser says: %+v", message)
			}
		}
	})
	listeners.Go(func() {
		for _, err := range dialogs {
			if err == nil {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{})
				b.warnings.Add(1)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		listeners.Wait()
	})
	return b
}

func (b *tab) call(_ any, err error) {
	b.t.Helper()
	testenv.Must(b.t, err)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testenv.Must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.site + path))
}

// evalOn runs a script with e bound to the first visible and enabled element that matches. It fails if the page is not
// ready, or nothing matches.
func (b *tab) evalOn(selector, script string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`(() => {
		const e = document.body?.dataset.ready &&
			[...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && !e.disabled && !e.ariaDisabled);
		if (!e) throw new Error("nothing matches, in " + location.href + "\n" + document.body?.innerText);
		return String((() => { %s })());
	})()`, asJSON(selector), script)))
}

// mustEval retries evalOn until it succeeds.
func (b *tab) mustEval(selector, script string) (result string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() (err error) {
		if result, err = b.evalOn(selector, script); err != nil {
			return fmt.Errorf("%s: %w", selector, err)
		}
		return nil
	})
	return result
}

func (b *tab) text(selector string) string {
	b.t.Helper()
	return b.mustEval(selector, "return e.innerText")
}

// awaitText waits until an element shows each of the texts.
func (b *tab) awaitText(selector string, texts ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		text, err := b.evalOn(selector, "return e.innerText")
		if err = cmp.Or(err, lacks(text, texts...)); err != nil {
			all, _ := b.evalOn("main", "return e.innerText")
			return fmt.Errorf("%s: %w\nThe page:\n%s", selector, err, all)
		}
		return nil
	})
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.mustEval(selector, "e.focus(); e.click()")
}

// fill types over what a field or the editor has.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.mustEval(selector, "e.focus()")
	b.do(chromedp.KeyEvent("a", chromedp.KeyModifiers(kb.ModifierCtrl)), chromedp.KeyEvent(kb.Backspace))
	b.call(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text}))
}

// write replaces the code, in CodeMirror or in the text area.
func (b *tab) write(code string) {
	b.t.Helper()
	b.fill(".cm-content, #source", code)
}

// save presses Ctrl-S, once the last deploy is over.
func (b *tab) save() {
	b.t.Helper()
	b.mustEval("#deploy .primary", "")
	b.do(chromedp.KeyEvent("s", chromedp.KeyModifiers(kb.ModifierCtrl)))
}

func (b *tab) confirm(texts ...string) {
	b.t.Helper()
	b.awaitText("#confirm", texts...)
	b.click("#confirm [value=yes]")
}

func (b *tab) choose(selector, value string) {
	b.t.Helper()
	b.mustEval(selector, fmt.Sprintf("e.value = %s", asJSON(value)))
}

func (b *tab) upload(zip []byte) {
	b.t.Helper()
	b.mustEval("#drop", fmt.Sprintf(`const files = new DataTransfer();
		files.items.add(new File([Uint8Array.from(atob(%s), (c) => c.charCodeAt(0))], "code.zip"));
		e.dispatchEvent(new DragEvent("drop", { dataTransfer: files, bubbles: true, cancelable: true }))`, asJSON(zip)))
}

// fetchText returns what an address gives the page.
func (b *tab) fetchText(address string) string {
	b.t.Helper()
	script := fmt.Sprintf("fetch(%s).then((response) => response.text()).then((text) => text.toWellFormed())", asJSON(address))
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	testenv.Must(b.t, err)
	return text
}

// test sends a request from the test panel.
func (b *tab) test(path string) {
	b.t.Helper()
	b.fill("#test [name=path]", path)
	b.click("#test .request button")
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.open("/console/signin")
	b.mustEval("details", "e.open = true")
	b.fill("#token [name=token]", token)
	b.click("#token button")
	b.awaitText("nav.tabs")
}

// findViolationsJS returns the page's serious accessibility violations, one to a line.
const findViolationsJS = `axe.run({ preload: false, resultTypes: ["violations"] }).then(({ violations }) => [
	...violations.filter((v) => ["serious", "critical"].includes(v.impact))
		.map((v) => v.id + ": " + v.nodes.map((n) => n.html + " " + n.failureSummary)),
	...(document.documentElement.scrollWidth > innerWidth ? ["it is wider than the window"] : []),
].join("\n"), String)`

// checkAccessibility runs axe-core on the current page, and checks that the page fits the window. It does so once dark and narrow,
// and once light and wide.
func (b *tab) checkAccessibility(name string) {
	b.t.Helper()
	axe, err := os.ReadFile("../../node_modules/axe-core/axe.min.js")
	if err != nil {
		testenv.Missing(b.t, "axe-core, which npm ci installs,")
	}
	b.mustEval("main", "")
	b.call(chromedp.Run(b.ctx, chromedp.Evaluate[bool](string(axe)+";true")))
	for _, look := range []struct {
		theme string
		width int64
	}{{"dark", 390}, {"light", 390}, {"dark", 1280}, {"light", 1280}} {
		checked := (look.theme == "dark") == (look.width == 390)
		dir := os.Getenv(shotsVariable)
		if !checked && dir == "" {
			continue
		}
		b.do(chromedp.EmulateViewport(look.width, 800))
		b.mustEval("html", fmt.Sprintf("e.dataset.theme = %q", look.theme))
		if dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b.t, err)
			path := filepath.Join(dir, fmt.Sprintf("%s-%s-%d.png", name, look.theme, look.width))
			testenv.Must(b.t, os.WriteFile(path, picture, 0o644))
		}
		// The page can re-render while axe-core runs, so only a violation that it finds three times counts.
		var found string
		for try := 0; checked && (try == 0 || found != "" && try < 3); try++ {
			found, err = chromedp.Run(b.ctx, chromedp.Evaluate[string](findViolationsJS, chromedp.EvalAwaitPromise))
			testenv.Must(b.t, err)
		}
		if found != "" {
			b.t.Errorf("%s, %s at %d: %.3000s", name, look.theme, look.width, found)
		}
	}
}
