//! Log lines as real loggers write them, with the level and the masking that every source must give them.

/// Lines with no severity, and the level of each.
pub const LEVELS: [(&str, &[&str]); 6] = [
    (
        "fatal",
        &[
            "F0612 08:01:02.000001       1 main.go:31] no config",
            "panic: runtime error: index out of range",
            "2026/06/12 08:01:02 [emerg] 1#1: bind() failed",
            "crit: Shop.Program[0]",
            "CRITICAL:root:out of disk",
            "<10>Jun 12 08:01:02 db-1 kernel: out of memory",
            r#"{"level":60,"msg":"giving up"}"#,
        ],
    ),
    (
        "error",
        &[
            "2026-06-12T08:01:02.345Z ERROR 7 --- [nio-8080-exec-1] c.s.Cart : no stock",
            "08:01:02.345 [http worker 3] ERROR c.s.Cart - no stock",
            "2026-06-12 08:01:02,345 - cart - ERROR - no stock",
            "2026-06-12 08:01:02,345 cart         ERROR    no stock",
            "2026-06-12 08:01:02.345 | ERROR    | cart:add:12 - no stock",
            "2026-06-12 08:01:02.3456|ERROR|Shop.Cart|no stock",
            "[2026-06-12 08:01:02,345: ERROR/ForkPoolWorker-1] no stock",
            "[2026-06-12 08:01:02 +0000] [12] [ERROR] no stock",
            "[2026-06-12T08:01:02+00:00] production.ERROR: no stock",
            "[2026-06-12T08:01:02Z ERROR cart] no stock",
            "[08:01:02 ERR] no stock",
            "[Fri Jun 12 08:01:02.345 2026] [proxy:error] [pid 8] no stock",
            "2026-06-12 08:01:02.345 UTC [77] ERROR:  no stock",
            "12-Jun-2026 08:01:02.345 SEVERE [main] no stock",
            "Jun 12 08:01:02 web-1 cart[31]: error: no stock",
            "E, [2026-06-12T08:01:02.345 #9] ERROR -- : no stock",
            "E0612 08:01:02.345678       1 cart.go:12] no stock",
            "ERRO[0012] no stock",
            "ERROR:cart:no stock",
            "fail: Shop.Cart[0]",
            "\x1b[2m2026-06-12T08:01:02Z\x1b[0m \x1b[31mERROR\x1b[0m cart: no stock",
            "2026-06-12T08:01:02.345Z\terror\tcart/add.go:12\tno stock",
            "2026-06-12T08:01:02.345Z [error]: no stock",
            "2026-06-12T08:01:02.345678Z [error    ] no stock",
            r#"ts=2026-06-12T08:01:02Z msg="not level=info" user=ann level=error"#,
            "<27>1 2026-06-12T08:01:02Z web-1 cart - - - no stock",
            r#"{"message":"no stock for the third of these many words, which go on","ctx":{"level":"info"},"severity":"ERROR"}"#,
            r#"{"@t":"2026-06-12T08:01:02Z","@mt":"no stock","@l":"Error"}"#,
            r#"{"message":"no stock","level":400,"level_name":"ERROR"}"#,
            r#"{"short_message":"no stock","level":3}"#,
            r#"{"log.level": "error", "message": "нет"}"#,
        ],
    ),
    (
        "warn",
        &[
            "W0612 08:01:02.345678       1 cart.go:12] ERROR ahead",
            "8:01AM WRN little stock",
            r#"{"level":40,"msg":"little stock"}"#,
        ],
    ),
    (
        "info",
        &[
            "08:01:02 INFO error: none",
            "[info] ERROR is a state",
            "INFO:     10.0.0.1:5000 - \"GET /error HTTP/1.1\" 200 OK",
            r#"level=info msg="level=error is a filter""#,
            r#"{"msg":"ERROR count is 0","level":"INFO+2"}"#,
        ],
    ),
    ("debug", &["dbug: Shop.Cart[0]", r#"{"level":20}"#]),
    (
        "unset",
        &[
            "",
            "moved 3 jobs out of state ERROR",
            "08:01:02 moved jobs out of state ERROR",
            "error rate is 0%",
            "retrying after ERROR from the bank",
            "GET /logs?level=error 200",
            "10.0.0.1 - - [12/Jun/2026:08:01:02 +0000] \"GET /ERROR HTTP/1.1\" 200 5",
            "set the log level=error",
            "ERROR_LIMIT is 5",
            "all is well\nERROR on another line",
            r#"{"msg":"ERROR","depth":{"level":"error"}}"#,
            r#"{"msg":"folder read","level":1}"#,
        ],
    ),
];

/// The made-up secret that stands for `§` in [`WITH_SECRETS`].
pub const SECRET: &str = "Kw4xT9pv2Lq";

/// In each, exactly the secret is masked.
pub const WITH_SECRETS: &[&str] = &[
    "Authorization: Bearer §",
    "headers map[Authorization:[Basic §]]",
    "Cookie: §",
    "X-Api-Key: §",
    "GET /cb?access_token=§&page=2",
    "GET /file?X-Amz-Signature=§",
    "dial postgres://shop:§@db:5432/shop failed",
    "dial shop:§@tcp(db:3306)/shop failed",
    "jdbc:oracle:thin:shop/§@db:1521/shop",
    "Server=db;Uid=sa;Pwd=§;",
    "host=db password=§ sslmode=require",
    "env DB_PASS=§ MYSQL_PWD=§",
    "java -Dshop.clientSecret=§ -jar shop.jar",
    "worker --password § --verbose",
    "worker --api-key '§'",
    r#"["worker","--db-password","§"]"#,
    "mysqldump -h db -u shop -p§ shop",
    "redis-cli -h cache -a § ping",
    "sshpass -p § ssh -p 22 host",
    "docker login -u ci -p § registry.example",
    "curl -sS -u ci:§ https://api.example",
    "AUTH §",
    "auth shop §",
    "hello 3 auth default § setname web",
    "CONFIG SET requirepass §",
    "ALTER ROLE shop WITH ENCRYPTED PASSWORD '§' VALID UNTIL '2027-01-01'",
    "create user 'shop'@'%' identified with caching_sha2_password by '§'",
    "ALTER USER shop IDENTIFIED BY §;",
    "CREATE LOGIN shop WITH PASSWORD = N'§'",
    "SET PASSWORD FOR 'shop'@'%' = '§'",
    r#"{"user":"a","password":"§"}"#,
    r#"body="{\"apiKey\":\"§\"}""#,
    r#"{"name":"DB_PASSWORD","value":"§"}"#,
    "{'client_secret': '§'}",
    "{b'token': [b'§']}",
    "[(b'host', b'shop'), (b'x-api-key', b'§')]",
    "Login(user='a', password='§')",
    r#"{"name"=>"shop", "password"=>"§"}"#,
    r#"{:token=>"§"}"#,
    "array ('password' => '§')",
    "[password] => §",
    "{ user: 'a', token: '§' }",
    r#"using token: "§""#,
    "using token: §",
    "{User:a Password:§ Port:5432}",
    "<login><Password>§</Password></login>",
    "POST https://hooks.slack.com/services/§ failed",
];

/// Secrets that look like words or numbers, and each line once it is masked.
pub const WITH_PLAIN_SECRETS: [(&str, &str); 8] = [
    ("password=1234", "password=[masked]"),
    ("token=482913", "token=[masked]"),
    (
        "db:\n  password: letmein\n  port: 5432",
        "db:\n  password: [masked]\n  port: 5432",
    ),
    (
        r#"client_secret: "my-secret""#,
        r#"client_secret: "[masked]""#,
    ),
    (r#"{"password":"two words"}"#, r#"{"password":"[masked]"}"#),
    ("AUTH letmein", "AUTH [masked]"),
    ("Cookie: sid=1; theme=dark", "Cookie: [masked]"),
    (
        "saw eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln twice",
        "saw [masked] twice",
    ),
];

/// These hold no secret, and must stay as they are.
pub const WITHOUT_SECRETS: &[&str] = &[
    "failed to refresh token: connection refused",
    "failed to refresh token: ETIMEDOUT",
    "failed to refresh token: invalid_grant",
    "failed to load credentials: NoSuchBucketPolicy",
    "failed to refresh token: PERMISSION_DENIED",
    "failed to refresh token: AADSTS700016 no such application",
    "failed to refresh token: requests.exceptions.SSLError: bad handshake",
    "failed to refresh token: 10.0.0.8:443 is unreachable",
    "failed to refresh token: https://login.example/v2 said 503",
    "failed to read credentials: /var/run/secrets/cloud is missing",
    "failed to read secret: ResourceNotFound",
    "failed to check password: TimeoutError",
    "failed to check password: database is locked",
    r#"failed to mount secret: "shop-db-v2" not found"#,
    "dropped a cookie: SameSite=Lax forbids it",
    "Bearer authentication failed",
    "password reset requested",
    "the --password flag is required",
    "auth service started",
    "AUTH failed",
    "time_to_first_token=0.84 ms_per_token=12 first_token: 1250ms",
    r#"{"time_to_first_token":1241.5,"has_password":true,"token":null}"#,
    "password=null token=undefined secret=***",
    "UPDATE users SET password = $1 WHERE token = ?",
    "PWD=/srv/shop",
    "mysql -h db -P 3306 shop",
    "GET https://shop.example:8443/users/a@b.example",
    "task-0123456789abcdef0123 done",
    "npm_config_user_agent_string is unset",
];

/// Lists every line above that has to do with secrets, as it is sent and as it must be shown.
pub fn maskings() -> Vec<(String, String)> {
    let mut all = Vec::new();
    for line in WITH_SECRETS {
        all.push((line.replace('§', SECRET), line.replace('§', "[masked]")));
    }
    for (sent, shown) in WITH_PLAIN_SECRETS {
        all.push((sent.to_owned(), shown.to_owned()));
    }
    for line in WITHOUT_SECRETS {
        all.push((line.to_string(), line.to_string()));
    }
    all
}
