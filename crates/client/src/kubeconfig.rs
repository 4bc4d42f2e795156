//! Kubeconfigs, read as kubectl reads them. The `kube` crate is stricter, so what kubectl forgives is mended first.

use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedContext};
use secrecy::{ExposeSecret, SecretString};

/// From `file`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
pub async fn load(file: Option<&Path>, context: Option<String>) -> Result<kube::Config, String> {
    load_named(file, context).await.map(|(config, _)| config)
}

/// With the context that was chosen. A pod has none.
pub async fn load_named(
    file: Option<&Path>,
    context: Option<String>,
) -> Result<(kube::Config, Option<NamedContext>), String> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
    let mut files: Vec<PathBuf> = match file {
        Some(file) => vec![file.into()],
        None if listed.is_empty() => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        None => listed.clone(),
    };
    if file.is_none()
        && listed.is_empty()
        && context.is_none()
        && files.iter().all(|file| std::fs::File::open(file).is_err())
    {
        return kube::Config::incluster().map(|config| (config, None)).map_err(|error| {
            format!(
                "~/.kube/config cannot be read, and this is no pod with a service account ({error}); use --kubeconfig"
            )
        });
    }
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    let mut merged = Kubeconfig::default();
    for file in &files {
        let next = Kubeconfig::read_from(file).and_then(|mut next| {
            drop_if_empty(&mut next.current_context);
            merged.merge(next)
        });
        merged = next.map_err(|error| format!("kubeconfig {}: {}", file.display(), first_line(&error)))?;
    }
    let names = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(":");
    let chosen = chosen_context(&merged, context.as_ref());
    Ok((resolve(merged, context).await.map_err(|cause| format!("kubeconfig {names}: {cause}"))?, chosen))
}

fn chosen_context(kubeconfig: &Kubeconfig, name: Option<&String>) -> Option<NamedContext> {
    let name = name.or(kubeconfig.current_context.as_ref())?;
    kubeconfig.contexts.iter().find(|it| it.name == *name).cloned()
}

/// A node's own kubeconfig. The node's folders are below `root`, and `locate` finds a path on the node.
pub async fn load_on_node(file: &Path, root: &Path, locate: impl Fn(&Path) -> PathBuf) -> Result<kube::Config, String> {
    let mut kubeconfig = Kubeconfig::read_from(locate(file)).map_err(|error| first_line(&error))?;
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut());
    let users = kubeconfig.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut());
    let users_files = users.flat_map(|user| [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
    for path in clusters.map(|cluster| &mut cluster.certificate_authority).chain(users_files) {
        drop_if_no_file(path);
        let Some(path) = path else { continue };
        // A relative path has by now been joined to the file's own folder.
        let on_node = Path::new("/").join(Path::new(path).strip_prefix(root).unwrap_or(Path::new(path)));
        *path = locate(&on_node).display().to_string();
    }
    resolve(kubeconfig, None).await.map_err(|cause| format!("{}: {cause}", file.display()))
}

async fn resolve(mut kubeconfig: Kubeconfig, context: Option<String>) -> Result<kube::Config, String> {
    if let Some(chosen) = chosen_context(&kubeconfig, context.as_ref()).and_then(|it| it.context) {
        let user = kubeconfig.auth_infos.iter_mut().find(|it| Some(&it.name) == chosen.user.as_ref());
        let mut nobody = AuthInfo::default();
        let user = user.and_then(|it| it.auth_info.as_mut()).unwrap_or(&mut nobody);
        mend_user(user);
        let cluster = kubeconfig.clusters.iter_mut().find(|it| it.name == chosen.cluster);
        if let Some(cluster) = cluster.and_then(|it| it.cluster.as_mut()) {
            mend_cluster(cluster, user).map_err(|cause| format!("cluster {:?}: {cause}", chosen.cluster))?;
        }
    }
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| first_line(&error))
}

fn mend_cluster(cluster: &mut Cluster, user: &mut AuthInfo) -> Result<(), String> {
    unwrap_base64(&mut cluster.certificate_authority_data);
    [&mut cluster.proxy_url, &mut cluster.tls_server_name].into_iter().for_each(drop_if_empty);
    drop_if_no_file(&mut cluster.certificate_authority);
    let Some(server) = &mut cluster.server else { return Ok(()) };
    if !server.contains("://") {
        let tls = [&cluster.certificate_authority, &cluster.certificate_authority_data];
        let has_tls =
            tls.into_iter().chain([&user.client_certificate, &user.client_certificate_data]).any(Option::is_some);
        if has_tls || cluster.insecure_skip_tls_verify == Some(true) {
            server.insert_str(0, "https://");
        } else {
            server.insert_str(0, "http://");
            // Nobody asked for credentials to travel in the clear.
            *user = AuthInfo::default();
        }
    }
    let url = server.parse::<http::Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|it| !it.is_empty()))
        .map(drop)
        .ok_or_else(|| "`server` must be a URL such as https://192.0.2.1:6443".into())
}

fn mend_user(user: &mut AuthInfo) {
    unwrap_base64(&mut user.client_certificate_data);
    let mut key = user.client_key_data.take().map(|key| key.expose_secret().to_owned());
    unwrap_base64(&mut key);
    user.client_key_data = key.map(SecretString::from);
    [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(drop_if_no_file);
    drop_if_empty(&mut user.username);
    user.token.take_if(|token| token.expose_secret().is_empty());
    // A file with nothing to trim is left to the crate, which reads it again when it is rotated.
    if let Some(token) = user.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()) {
        user.token = (token.trim() != token).then(|| token.trim().into());
    }
}

fn drop_if_empty(text: &mut Option<String>) {
    text.take_if(|text| text.is_empty());
}

/// The crate has by now joined an empty path to the kubeconfig's folder.
fn drop_if_no_file(path: &mut Option<String>) {
    path.take_if(|path| path.is_empty() || path.ends_with('/'));
}

fn unwrap_base64(text: &mut Option<String>) {
    text.iter_mut().for_each(|text| text.retain(|c| !c.is_ascii_whitespace()));
    drop_if_empty(text);
}

/// The parser goes on to quote the lines around a mistake, and they may hold a token or a key.
fn first_line(error: &KubeconfigError) -> String {
    let line = error.to_string().lines().next().unwrap_or_default().to_owned();
    // The crate has no option to read null as empty, as kubectl does.
    line.replace("expected mapping start", "expected keys with values; in place of a `null` there, write `{}`")
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(cluster: &str, user: &str, files: &[(&str, &str)]) -> Result<kube::Config, String> {
        let folder = tempfile::tempdir().unwrap();
        let text = format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{{cluster}}}}}]\nusers: [{{name: a, user: {{{user}}}}}]"
        );
        for (name, text) in files.iter().chain(&[("config", text.as_str())]) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        load(Some(&folder.path().join("config")), None).await
    }

    fn token(config: &kube::Config) -> Option<&str> {
        config.auth_info.token.as_ref().map(ExposeSecret::expose_secret)
    }

    #[tokio::test]
    async fn a_server_without_a_scheme_gets_kubectls_and_no_token_goes_in_the_clear() {
        let plain = read("server: '127.0.0.1:6443'", "token: x", &[]).await.unwrap();
        assert_eq!((plain.cluster_url.to_string(), token(&plain)), ("http://127.0.0.1:6443/".into(), None));
        let tls = read("server: '[::1]:6443', insecure-skip-tls-verify: true", "token: x", &[]).await.unwrap();
        assert_eq!((tls.cluster_url.to_string(), token(&tls)), ("https://[::1]:6443/".into(), Some("x")));
        for server in ["''", "/api", "'ftp://me:hunter2@a'", "'https://'", "a b"] {
            let cause = read(&format!("server: {server}"), "", &[]).await.unwrap_err();
            assert!(
                cause.contains("/config: cluster \"a\": `server` must be") && !cause.contains("hunter2"),
                "{cause}"
            );
        }
    }

    #[tokio::test]
    async fn a_null_that_only_kubectl_takes_is_named_with_its_line_and_a_remedy_that_works() {
        let user = |config| format!("auth-provider: {{name: gcp, config: {config}}}");
        let cause = read("server: 'https://127.0.0.1'", &user("null"), &[]).await.unwrap_err();
        assert!(cause.contains("line 4") && cause.contains("in place of a `null` there, write `{}`"), "{cause}");
        read("server: 'https://127.0.0.1'", &user("{}"), &[]).await.unwrap();
    }

    #[tokio::test]
    async fn wrapped_base64_empty_fields_and_a_tokens_line_end_are_forgiven() {
        const PEM: &str = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
        const WRAPPED: &str =
            r#""LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCkFR\r\nSUQKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=\n""#;
        for authority in [
            format!("certificate-authority-data: {WRAPPED}, certificate-authority: ''"),
            "certificate-authority-data: '', certificate-authority: ca.crt, proxy-url: ''".into(),
        ] {
            let (cluster, user) =
                (format!("server: 'https://127.0.0.1', {authority}"), "tokenFile: token, client-key: ''");
            let config = read(&cluster, user, &[("ca.crt", PEM), ("token", "x\r\n")]).await.unwrap();
            assert_eq!((token(&config), &config.auth_info.client_key), (Some("x"), &None));
            assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]]));
        }
        let user = format!("client-certificate-data: {WRAPPED}, client-key-data: {WRAPPED}");
        let user = read("server: 'https://127.0.0.1'", &user, &[]).await.unwrap().auth_info;
        assert_eq!(user.client_certificate_data.unwrap().len(), 80);
        assert_eq!(user.client_key_data.unwrap().expose_secret().len(), 80);
    }
}
