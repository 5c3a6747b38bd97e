import { useState } from "react";
import { signIn, tokenIn } from "../api/session";
import logo from "../shell/logo.svg";
import { Input } from "../ui/Fields";
import { Failure } from "../ui/Messages";
import { Segments } from "../ui/Segments";

const WAYS = [
  { key: "password", title: "Password" },
  { key: "token", title: "Token or link" },
];

export function SignIn({ refusal }: { refusal: string | undefined }) {
  const [way, setWay] = useState("password");
  const [error, setError] = useState<string>();
  const message = error ?? refusal;

  function submit(form: FormData) {
    const field = (name: string) => form.get(name) as string;
    const body =
      way === "token"
        ? { token: tokenIn(field("token").trim()) ?? field("token").trim() }
        : { name: field("name"), password: field("password") };
    signIn(body).catch((failure: Error) => setError(failure.message));
  }

  return (
    <main className="sign-in">
      <title>Sign in · Edgesmith</title>
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          submit(new FormData(event.currentTarget));
        }}
      >
        <img src={logo} alt="" />
        <div>
          <h1>Sign in to Edgesmith</h1>
          <p className="muted">See how a model runs on edge hardware.</p>
        </div>
        <Segments label="Sign in with" choices={WAYS} chosen={way} onChoose={setWay} />
        {message && <Failure title="Not signed in" message={message} />}
        {way === "token" ? (
          <Input label="Token" name="token" type="password" required autoFocus />
        ) : (
          <>
            <Input label="User name" name="name" autoComplete="username" required autoFocus />
            <Input
              label="Password"
              name="password"
              type="password"
              autoComplete="current-password"
              required
            />
          </>
        )}
        <button className="primary">Sign in</button>
        <small>
          First time here? Open the link that <code>edgesmith serve</code> printed, or paste its token.
        </small>
      </form>
    </main>
  );
}
