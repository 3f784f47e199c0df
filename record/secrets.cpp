#include "record/secrets.hpp"

#include <algorithm>
#include <array>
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

bool names_a_secret(std::string_view name) {
  static constexpr std::array kEndings{
      "token",       "secret", "password",      "passwd", "passphrase", "_pass",     "key",    "credential",
      "credentials", "auth",   "authorization", "_pwd",   "_sig",       "signature", "cookie", "_pat"};
  // A language model's tokens are no secrets.
  static constexpr std::array kHarmless{"_eos_token", "_bos_token", "_pad_token",  "_unk_token",
                                        "_sep_token", "_cls_token", "_mask_token", "_per_token"};
  std::string plain = "_" + lowercase(name);
  std::ranges::replace_if(plain, [](char letter) { return letter == '-' || letter == '.'; }, '_');
  const auto ends_with = [&](const char* ending) { return plain.ends_with(ending); };
  return std::ranges::any_of(kEndings, ends_with) && std::ranges::none_of(kHarmless, ends_with);
}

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

/// The password in `scheme://user:password@host`, where `from` is at the first colon.
Span password_in_url(std::string_view word, size_t from) {
  const size_t begin = from + 3;
  const std::string_view host = word.substr(begin, word.find_first_of("/ \t\n", begin) - begin);
  const size_t at_sign = host.rfind('@');
  const size_t colon = host.find(':');
  return colon < at_sign && at_sign != std::string_view::npos ? Span{begin + colon + 1, begin + at_sign}
                                                              : Span{};
}

/// The secret that `name` is or announces, if any.
Span secret_by(std::string_view word, Span name) {
  const std::string_view text = word.substr(name.begin, name.end - name.begin);
  const std::string_view rest = word.substr(name.end);
  if (is_issued_token(text)) return name;
  if (rest.starts_with("://")) return password_in_url(word, name.end);
  if (text == "Bearer" && rest.starts_with(' ')) return value_at(word, name.end + 1);
  if (!names_a_secret(text)) return {};

  const size_t sign = end_of(" ", word, end_of(kQuotes, word, name.end));
  if (sign == word.size()) return {};
  if (word[sign] != '=' && word[sign] != ':') {
    const bool is_flag_with_value = text.starts_with('-') && rest.starts_with(' ') && word[sign] != '-';
    return is_flag_with_value ? value_at(word, end_of(" ", word, name.end)) : Span{};
  }
  const size_t begin = end_of(" ", word, sign + 1);
  // As a word of its own, `--password=a b&c` or `Authorization: Basic abc` is secret to its end.
  const bool is_whole_word = name.begin == 0 && end_of(kQuotes, word, begin) == begin;
  return is_whole_word ? Span{begin, word.size()} : value_at(word, begin);
}

std::string masked(std::string_view word) {
  std::string result;
  size_t copied = 0;
  for (size_t begin = word.find_first_of(kNameLetters); begin != std::string_view::npos;) {
    const Span name{begin, end_of(kNameLetters, word, begin)};
    const Span secret = secret_by(word, name);
    if (!secret.is_empty()) {
      result.append(word.substr(copied, secret.begin - copied)).append(kMask);
      copied = secret.end;
    }
    begin = word.find_first_of(kNameLetters, std::max(name.end, copied));
  }
  return result.append(word.substr(copied));
}

}  // namespace

std::vector<std::string> mask_secrets(std::vector<std::string> words) {
  bool is_announced = false;
  for (std::string& word : words) {
    const bool announces =
        word.starts_with('-') && end_of(kNameLetters, word, 0) == word.size() && names_a_secret(word);
    const bool is_secret = std::exchange(is_announced, announces) && !word.starts_with("--");
    word = is_secret ? std::string(kMask) : masked(word);
  }
  return words;
}

}  // namespace vramguard
