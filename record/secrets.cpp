#include "record/secrets.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <utility>

#include "common/text.hpp"

namespace vramguard {
namespace {

constexpr std::string_view kMask = "***";
constexpr std::string_view kQuotes = "\"'";
constexpr std::string_view kValueEnds = " \t\n\"'&;,)}";
constexpr std::string_view kNameLetters = "_-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kLettersAndDigits = kNameLetters.substr(3);

size_t end_of(std::string_view letters, std::string_view text, size_t from) {
  return std::min(text.find_first_not_of(letters, from), text.size());
}

bool ends_with_any(std::string_view text, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return text.ends_with(ending); });
}

/// `--API-Key-Value2` gives `___api_key`: without the endings that only say in which form the value comes.
std::string plain_name(std::string_view name) {
  std::string plain = "_" + lowercase(name);
  std::ranges::replace_if(plain, [](char letter) { return letter == '-' || letter == '.'; }, '_');
  plain.resize(plain.find_last_not_of("_0123456789") + 1);
  while (ends_with_any(plain, {"_value", "_val", "_str", "_string", "_text", "_base", "_hex", "_data"}))
    plain.resize(plain.rfind('_'));
  return plain;
}

bool names_a_list_of_secrets(std::string_view name) {
  return ends_with_any(plain_name(name), {"key", "keys", "secrets", "passwords", "credentials", "api_tokens",
                                          "auth_tokens", "access_tokens"});
}

bool names_a_secret(std::string_view name) {
  const std::string plain = plain_name(name);
  // A language model's tokens are no secrets.
  if (ends_with_any(plain, {"_eos_token", "_bos_token", "_pad_token", "_unk_token", "_sep_token",
                            "_cls_token", "_mask_token", "_per_token", "bypass", "compass", "lowpass",
                            "highpass", "bandpass", "multipass"}))
    return false;
  return names_a_list_of_secrets(name) ||
         ends_with_any(plain, {"token", "secret", "password", "passwd", "passphrase", "pass", "pw", "pwd",
                               "credential", "auth", "authorization", "_sig", "signature", "cookie", "_pat"});
}

/// Whether a word after a list's first value is one more, and not the next flag, a setting, a program or a
/// file.
bool continues_list(std::string_view word) {
  const bool is_setting = word.find('=') < word.find_last_not_of('=');
  return !word.empty() && word.find_first_of("-/.<>|") != 0 && !is_setting && !word.starts_with("python") &&
         !ends_with_any(word, {".py", ".sh"});
}

/// As curl's, which take `user:password`.
bool names_a_login(std::string_view name) { return name == "-u" || ends_with_any(name, {"-user"}); }

bool is_issued_token(std::string_view word) {
  static constexpr std::array kPrefixes{"hf_",  "sk-",         "ghp_", "gho_",   "ghs_",
                                        "ghu_", "github_pat_", "xox",  "AKIA",   "ASIA",
                                        "AIza", "glpat-",      "eyJ",  "nvapi-", "wandb_v1_"};
  constexpr size_t kShortestRandomPart = 16;
  if (std::ranges::none_of(kPrefixes, [&](const char* prefix) { return word.starts_with(prefix); }))
    return false;
  for (size_t start = 0; start < word.size();) {
    const size_t end = end_of(kLettersAndDigits, word, start);
    if (end - start >= kShortestRandomPart) return true;
    start = end + 1;
  }
  return false;
}

/// A part of a word, from `begin` up to `end`.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  bool is_empty() const { return begin >= end; }
};

/// The value that starts at `begin`, without its quotes.
Span value_at(std::string_view word, size_t begin) {
  const bool is_quoted = begin < word.size() && kQuotes.find(word[begin]) != std::string_view::npos;
  const size_t end = is_quoted ? word.find(word[begin], begin + 1) : word.find_first_of(kValueEnds, begin);
  return {is_quoted ? begin + 1 : begin, std::min(end, word.size())};
}

/// What follows the colon of `user:password`.
Span password_in_login(std::string_view word, Span login) {
  const size_t colon = word.find(':', login.begin);
  return colon < login.end && !word.substr(colon).starts_with("://") ? Span{colon + 1, login.end} : Span{};
}

/// The password in `scheme://user:password@host`, or the token in `https://token@host`.
Span secret_in_url(std::string_view word, Span scheme) {
  const size_t begin = scheme.end + 3;
  const std::string_view url = word.substr(begin, word.find_first_of(" \t\n\"", begin) - begin);
  if (url.find('@') == std::string_view::npos || url.starts_with('[')) return {};
  const std::string_view login = url.substr(0, url.substr(0, url.find('/', url.find('@'))).rfind('@'));
  const std::string_view user = login.substr(0, login.find(':'));
  const Span whole{begin, begin + login.size()};
  // A password may have a slash in it, but with one before the colon or after a port, the `@` is in the path.
  const bool has_port = (user.find('.') != std::string_view::npos || user == "localhost") &&
                        url.substr(end_of("0123456789", url, user.size() + 1)).starts_with('/');
  if (user.find('/') != std::string_view::npos || (user != login && has_port)) return {};
  if (user == login) return ends_with_any(word.substr(0, scheme.end), {"http", "https"}) ? whole : Span{};
  return is_issued_token(user) || ends_with_any(login, {":", ":x-oauth-basic"})
             ? whole
             : password_in_login(word, whole);
}

/// The value at `begin` of the flag `name`, with any more that it takes.
Span values_at(std::string_view word, size_t begin, std::string_view name) {
  Span values = value_at(word, begin);
  while (names_a_list_of_secrets(name) && word.substr(values.end).starts_with(' ')) {
    const Span next = value_at(word, end_of(" ", word, values.end));
    if (!continues_list(word.substr(next.begin, next.end - next.begin))) break;
    values.end = next.end;
  }
  return values;
}

/// The secret that `name` is or announces, if any.
Span secret_by(std::string_view word, Span name) {
  const std::string_view text = word.substr(name.begin, name.end - name.begin);
  const std::string_view rest = word.substr(name.end);
  if (is_issued_token(text)) return name;
  if (rest.starts_with("://")) return secret_in_url(word, name);
  if (names_a_login(text) && rest.find_first_of(" =") == 0)
    return password_in_login(word, value_at(word, name.end + 1));
  if (text == "Bearer" && rest.starts_with(' ')) return value_at(word, name.end + 1);
  if (!names_a_secret(text)) return {};

  const size_t sign = end_of(" ", word, end_of(kQuotes, word, name.end));
  if (sign == word.size()) return {};
  if (word[sign] != '=' && word[sign] != ':') {
    const bool is_flag_with_value = text.starts_with('-') && rest.starts_with(' ') && word[sign] != '-';
    return is_flag_with_value ? values_at(word, end_of(" ", word, name.end), text) : Span{};
  }
  const size_t begin = end_of(" ", word, sign + 1);
  // As a word of its own, `--password=a b&c` or `Authorization: Basic abc` is secret to its end.
  const bool is_whole_word = name.begin == 0 && end_of(kQuotes, word, begin) == begin;
  return is_whole_word ? Span{begin, word.size()} : value_at(word, begin);
}

/// Adds what it masks to `secrets`.
std::string masked(std::string_view word, std::vector<std::string>& secrets) {
  std::string result;
  size_t copied = 0;
  for (size_t begin = word.find_first_of(kNameLetters); begin != std::string_view::npos;) {
    const Span name{begin, end_of(kNameLetters, word, begin)};
    const Span secret = secret_by(word, name);
    if (!secret.is_empty()) {
      result.append(word.substr(copied, secret.begin - copied)).append(kMask);
      secrets.emplace_back(word.substr(secret.begin, secret.end - secret.begin));
      copied = secret.end;
    }
    begin = word.find_first_of(kNameLetters, std::max(name.end, copied));
  }
  return result.append(word.substr(copied));
}

std::vector<std::string> masked_words(std::vector<std::string> words, std::vector<std::string>& secrets) {
  std::string flag;  // The one whose value the next word may be.
  bool is_first_value = false;
  for (std::string& word : words) {
    const bool is_flag = word.starts_with('-') && end_of(kNameLetters, word, 0) == word.size();
    const bool is_secret = is_first_value ? names_a_secret(flag) && !word.starts_with("--")
                                          : names_a_list_of_secrets(flag) && continues_list(word);
    const Span password =
        is_first_value && names_a_login(flag) ? password_in_login(word, {0, word.size()}) : Span{};
    if (is_flag || !is_secret) flag = is_flag ? word : "";
    is_first_value = is_flag;
    if (is_secret || !password.is_empty()) {
      secrets.push_back(word.substr(password.begin));
      word.replace(password.begin, std::string::npos, kMask);
    } else {
      word = masked(word, secrets);
    }
  }
  return words;
}

/// A line may have been cut inside a secret, so unless `is_whole`, its start is enough. A short one must
/// stand alone.
void mask_each(std::string& text, std::string_view secret, bool is_whole) {
  constexpr size_t kTellingStart = 8;
  constexpr size_t kShortest = 4;
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && kLettersAndDigits.find(text[at]) != std::string_view::npos;
  };
  const std::string_view start = is_whole ? secret : secret.substr(0, kTellingStart);
  for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at + 1)) {
    if (secret.size() < kShortest && (is_in_word(at - 1) || is_in_word(at + secret.size()))) continue;
    const auto* const end = std::ranges::mismatch(secret, std::string_view(text).substr(at)).in1;
    text.replace(at, static_cast<size_t>(end - secret.begin()), kMask);
    at += kMask.size() - 1;
  }
}

}  // namespace

std::vector<std::string> mask_secrets(std::vector<std::string> words) {
  std::vector<std::string> secrets;
  return masked_words(std::move(words), secrets);
}

std::string mask_secrets_of(const std::vector<std::string>& command, std::string text) {
  std::vector<std::string> secrets;
  masked_words(command, secrets);
  // Several may have been masked as one.
  for (const std::string& values : std::vector(secrets)) {
    for (const std::string_view value : split(values, ' ')) secrets.emplace_back(value);
  }
  // Those that start alike are tried only after each has been looked for whole.
  std::ranges::sort(secrets, std::greater(), &std::string::size);
  for (const bool is_whole : {true, false}) {
    for (const std::string& secret : secrets) {
      if (!secret.empty()) mask_each(text, printable(secret), is_whole);
    }
  }
  return masked(" " + text, secrets).substr(1);  // At the very start, a name would take all the rest with it.
}

}  // namespace vramguard
