package e2e

import "testing"

// backgroundWorkJS prints half a second after each answer, and again when it is asked to stop.
const backgroundWorkJS = `
process.on("SIGTERM", () => setTimeout(() => { console.log("stopped"); process.exit(); }, 600));
module.exports = async () => {
	setTimeout(() => console.log("worked"), 500);
	return { status: 200, body: "ok" };
};`

func TestAnInstanceFinishesItsBackgroundWork(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		spec func(*functionSpec)
		end  func(*user)
	}{
		"updated":   {end: func(u *user) { u.setCode("f", says("new")) }},
		"reaped":    {spec: func(f *functionSpec) { f.IdleTimeout = new(0) }},
		"used once": {spec: func(f *functionSpec) { f.OnceOnly = true }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := shared(t).user(t)
			u.deploy(function{name: "f", code: backgroundWorkJS, spec: tt.spec})
			u.get("/f").want(t, 200, "ok")
			if tt.end != nil {
				tt.end(u)
			}
			u.awaitLog("f", "stdout:worked", "stdout:stopped")
		})
	}
}
