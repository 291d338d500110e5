"""A reply graded against a gold answer, with the kind guessed from the question.

`None` means that the reply must have no answer at all.
"""

import pytest

from coficot.answers import AnswerReader, infer_kind, matches
from coficot.records import Task
from coficot.solver import Settings
from coficot.solver.gold import ComparableAnswer, agrees, read_gold

JARS = "A crate holds 6 rows of 7 jars. How many jars is that?"
METAL = "Which is a metal?\n(A) wood\n(B) iron\n(C) wool\n(D) glass"
GERMAN = "Ein Wagen kostet 40.000 Euro, die Reparatur 5.000 Euro. Wie viel ist das zusammen?"
PLAIN_GERMAN = "Eine Kiste hat 6 Reihen mit je 7 Gläsern. Wie viele sind es?"
CHINESE = "一个箱子有6排，每排7个罐子。一共有多少个？"
RUSSIAN = "В ящике 6 рядов по 7 банок. Сколько всего банок?"
FRENCH = "Un stylo coûte 2 €. Combien coûtent les stylos ?"
SPANISH = "¿Cuál es un metal?\nA) madera\nB) hierro\nC) lana\nD) vidrio"

OTHER_LANGUAGES = [
    ("Care este un metal?\nA. lemn\nB. fier\nC. lână", "Răspunsul este B.", "B", True),
    (RUSSIAN, "Шаг 1: 6 * 7 = 42.\n**Ответ:** 42 банки в 6 рядах.", "42", True),
    (RUSSIAN, "Таким образом, правильный ответ: $42$.", "42", True),
    (RUSSIAN, "Ответ равен 42. Проверка: 42 / 6 = 7.", "42", True),
    (JARS, "Ответ: 42", "42", True),
    (JARS, "La respuesta es 42 frascos.", "42", True),
    (JARS, "The answer is ٤٢.", "42", True),
    (JARS, "The answer is ۴۲.", "٤٢", True),
    (JARS, "The answer is ౪౨.", "42", True),
    (JARS, "\\boxed{৪২}", "42", True),
    (CHINESE, "答案是四十二。", "42", True),
    (CHINESE, "答：一共有42个罐子。", "42", True),
    (CHINESE, "所以答案为 **42**，即6排。", "42", True),
    (CHINESE, "步骤1：6×7=42，42个。\nThe answer is 42。", "42", True),
    (FRENCH, "La réponse finale est 42 de plus.", "42", True),
    (FRENCH, "Il y a donc 42 pots en tout.", "42", True),
    (PLAIN_GERMAN, "Es sind also 42 Äpfel.", "42", True),
    (PLAIN_GERMAN, "Die Antwort ist also -42.", "-42", True),
    ("রজারের ৫টি বল আছে। সে ৬টি কিনল। এখন কয়টি বল আছে?", "৫ + ৬ = ১১। উত্তর হল ১১।", "11", True),
    (
        "Roger ana mipira 5 na ananunua 6. Ana mipira mingapi?",
        "5 + 6 = 11. Jibu ni 11.",
        "11",
        True,
    ),
    ("రోజర్ వద్ద 5 బంతులు ఉన్నాయి. ఎన్ని ఉన్నాయి?", "5+6=11. సమాధానం 11.", "11", True),
    ("Sepette 6 sıra ve her sırada 7 elma var. Kaç elma var?", "Cevap 42'dir.", "42", True),
    ("Mennyi hatszor hét, ha 6 és 7 a két szám?", "A válasz: 42.", "42", True),
    ("Какой город является столицей Франции?", "Ответ: «Париж».", "Париж", True),
    ("한국의 수도는 어디입니까?", "정답은 서울입니다.", "서울", True),
    ("日本の首都はどこですか。", "答えは東京です。", "東京", True),
    ("Quelle est la capitale du Pérou ?", "La réponse est Lima.", "Lima", True),
    (SPANISH, "La respuesta es B", "B", True),
    (SPANISH, "La respuesta correcta es la opción B) hierro.", "B", True),
    (SPANISH, "A madeira não conduz. A resposta correta é a B.", "B", True),
    (SPANISH, "La madera no conduce. La respuesta es hierro.", "B", True),
    (SPANISH, "La madera no conduce la electricidad.", "A", None),
    (METAL, "Ответ: В", "B", True),
    (METAL, "正解はBです。", "B", True),
    (METAL, "정답은 B입니다.", "B", True),
    (METAL, "الإجابة الصحيحة هي (B).", "B", True),
    (METAL, "सही उत्तर B है।", "B", True),
    (METAL, "A不导电，不选A。", "A", None),
    ("哪一种是金属？\nA．木头\nB．铁\nC．羊毛", "答案是铁。", "B", True),
    (
        "Welches Datum ist einen Tag nach dem 30. April 2021?",
        "Antwort: 1. Mai 2021",
        "2021-05-01",
        True,
    ),
    ("Quelle est la date du lendemain du 30/04/2021 ?", "Réponse : 01/05/2021", "2021-05-01", True),
]
LOCAL_NUMBERS = [
    ("Quanto custa um carro de R$ 40.000?", "A resposta é R$ 45.000,00.", "45000", True),
    (JARS, "It costs 2,50 €.", "2.5", True),
    (JARS, "The answer is 40,8.", "40.8", True),
    (JARS, "The answer is 1.250,50.", "1250.5", True),
    (JARS, "The answer is 1'250.50.", "1250.5", True),
    (JARS, "The answer is 1.000.000.", "1000000", True),
    (JARS, "The answer is 1.250.", "1.25", True),
    (JARS, "The answer is 1,250.", "1250", True),
    (GERMAN, "Die Antwort ist 1.250 Euro.", "1250", True),
    (GERMAN, "Die Antwort ist 1,125 Euro.", "1.125", True),
    (GERMAN, "The answer is 45,000.", "45000", True),
    (GERMAN, "It is 1,000 + 250.\nThe answer is 1,250.", "1250", True),
    (GERMAN, "The answer is 45000.", "45.000", True),
    (GERMAN, "The answer is 2.5.", "2,5", True),
    (PLAIN_GERMAN, "Es sind 1.250 Gläser, und das ist die Antwort.", "1250", True),
    (PLAIN_GERMAN, "Also 1250.\nThe answer is 1,250.", "1250", True),
    (PLAIN_GERMAN, "The answer is 1,250.", "1250", None),
    (PLAIN_GERMAN, "The answer is 0,125.", "1/8", True),
    (PLAIN_GERMAN, "\\boxed{2{,}5}", "2.5", True),
    (PLAIN_GERMAN, "\\boxed{(2,5)}", "2.5", False),
    (FRENCH, "La réponse est 1\u202f250,125 €.", "1250.125", True),
    (RUSSIAN, "Ответ: 12 345,6 руб.", "12345.6", True),
    ("كم عدد العلب في 6 صفوف؟", "الإجابة هي ١٬٢٥٠٫٥", "1250.5", True),
    ("Solve $x^2 - 3x + 2 = 0$.", "\\boxed{1,2}", "2, 1", True),
]
SCALES = [
    (JARS, "The answer is 1.5 Million.", "1500000", True),
    (JARS, "The answer is $1.5 M.", "1500000", True),
    (JARS, "The answer is one and a half million.", "1500000", True),
    (JARS, "The answer is $2.3bn.", "2300000000", True),
    (JARS, "The answer is £1.5m.", "1500000", True),
    (JARS, "The answer is 15K.", "15000", True),
    (JARS, "The answer is 1.5M.", "1.5", False),
    (JARS, "The answer is 2 crore.", "20000000", True),
    (JARS, "The answer is 1500000.", "$1.5M", True),
    (JARS, "The answer is 15万.", "150000", True),
    ("What is the molarity of 3 mol in 2 L?", "The answer is 1.5M.", "1500000", False),
    (
        "It is 500,000 for 3 years. How much, in millions?",
        "The answer is 1.5 million.",
        "1.5",
        True,
    ),
    (CHINESE, "答案是3万5千。", "35000", True),
    (CHINESE, "答案是1.5万元。", "15000", True),
    (CHINESE, "答案是1億2000万。", "120000000", True),
    (CHINESE, "答案是5千克。", "5", True),
    ("상자에 병이 모두 몇 개입니까?", "정답은 3만 5천 개입니다.", "35000", True),
    (PLAIN_GERMAN, "Die Antwort ist 1,5 Mio. Euro.", "1500000", True),
    (PLAIN_GERMAN, "Die Antwort ist 2 Milliarden.", "2000000000", True),
    (RUSSIAN, "Ответ: 15 тыс. рублей", "15000", True),
    (FRENCH, "La réponse est 1,5 million d'euros.", "1500000", True),
    (FRENCH, "La réponse est 3 millions.", "3000000", True),
    ("তার কয়টি হাত আছে?", "উত্তর হল 2 হাত।", "2", True),
    ("कुल कितने जार हैं?", "उत्तर 2 लाख है।", "200000", True),
]
TRIP = "She walks 2 km and then 3000 m. How far is that?"
HOURS = "She reads 30 minutes a day. How many hours is that in a week?"
UNITS = [
    ("What is 1/8 as a percentage?", "The answer is 12.5%.", "0.125", True),
    (TRIP, "The answer is 5 km.", "5000 m", True),
    (TRIP, "The answer is 5000 meters.", "5", False),
    (TRIP, "The answer is 5000 meters.", "5000", True),
    (TRIP, "The answer is 5.", "5 km", True),
    (TRIP, "The answer is 5 m.", "5 km", False),
    (TRIP, "The answer is 5 kg.", "5 km", False),
    (TRIP, "So it is \\boxed{5 \\text{ m}}.", "5 km", False),
    (TRIP, "She walks **5 m** in all.", "5 km", False),
    (HOURS, "The answer is 210 minutes.", "3.5", True),
    (HOURS, "The answer is 3.5 minutes.", "3.5", False),
    (HOURS, "The answer is 3 hours and 30 minutes.", "3.5", True),
    (HOURS, "So she reads for 3 hours 30 minutes.", "3.5", True),
    ("She reads 30 minutes a day. How long in a week?", "The answer is 3.5 hours.", "3.5", True),
    ("A lap is 400 m. How long are 5?", "The answer is 2 km.", "2000", True),
    ("A lap is 400 m. How long are 5?", "The answer is 2000 km.", "2000 m", False),
    ("A square has sides of 1 m. What is its area?", "The answer is 10000 cm².", "1 m^2", True),
    ("It goes 10 m in 1 s. How fast is it?", "The answer is 36 km/h.", "10 m/s", True),
    ("It goes 10 m in 1 s. How fast is it?", "The answer is 10 km/h.", "10 m/s", False),
    ("At what heat does water boil at 1 bar?", "The answer is 100°F.", "100°C", False),
    ("At what heat does water boil at 1 bar?", "The answer is 212 °F.", "100°C", True),
    ("A pen is $1. How much is half a pen?", "The answer is 50 cents.", "$0.50", True),
    ("A pen is $1. How much is half a pen?", "The answer is 50 cents.", "50 dollars", False),
    ("Er liest 30 Minuten. Wie viele Stunden sind das?", "Antwort: 30 Minuten", "0.5", True),
    (RUSSIAN, "Ответ: 5 метров", "5 км", False),
    (CHINESE, "答案是5000米。", "5千米", True),
    ("What share of 8 is 2?", "The answer is 25%.", "0.25", True),
    ("What share of 8 is 2?", "The answer is 1/4.", "25%", True),
    ("What share of 8 is 2?", "The answer is 0.25%.", "25%", False),
    ("What percent of 8 is 2?", "The answer is 25 percent.", "25", True),
    ("What percent of 8 is 2?", "The answer is 0.25%.", "25%", False),
    ("What is the probability of 2 heads?", "The answer is 0.25%.", "0.25", False),
    ("What is the probability of 2 heads?", "The answer is 25%.", "25", True),
    ("What is the probability of 2 heads?", "The answer is 1/4.", "25%", True),
]
FILM = "A film starts at 1:15 pm and lasts 75 minutes. When does it end?"
TIMES_AND_DECIMALS = [
    (FILM, "The answer is 2:30 a.m.", "2:30 pm", False),
    (FILM, "So it ends at 2:30 AM.", "14:30", False),
    (FILM, "\\boxed{2:30\\text{ PM}}", "14:30", True),
    (FILM, "The answer is 2:30.", "2:30 pm", True),
    (FILM, "The answer is 2:00 pm.", "2", True),
    (FILM, "The answer is 12 am.", "noon", False),
    (FILM, "The answer is midnight.", "00:00", True),
    (FRENCH, "La réponse est 14h30.", "2:30 pm", True),
    (PLAIN_GERMAN, "Die Antwort ist 14.30 Uhr.", "14:30", True),
    (CHINESE, "答案是下午2点30分。", "14:30", True),
    (JARS, "The answer is 2/3.", "0.666666667", True),
    (JARS, "The answer is 0.3.", "0.30000000000000004", True),
    (JARS, "The answer is -1/7.", "-0.142857142857143", True),
    (JARS, "The answer is $\\pi$.", "3.14159265358979", True),
    (JARS, "The answer is 66.67.", "66.66666666666667", False),
    (JARS, "The answer is 0.333.", "1/3", False),
    (JARS, "The answer is 0.3333334.", "1/3", False),
    (JARS, "The answer is 0.0000001.", "0.00000011", False),
    (JARS, "The answer is 1000000000000000.5.", "1000000000000000", False),
    (JARS, "The answer is 1/2.", "1/0", False),
    (JARS, "The answer is 10^{400}.", "1e400", True),
]
SENTIMENT = "Classify this review as positive, negative or neutral: I waited 2 hours."
NOT_ALLOWED = [
    ("Is it an even function, odd function, or neither?", "The answer is odd.", "odd", True),
    (METAL, "Either A or B is correct.", "B", None),
    ("Is this review positive or negative? 2 stars", "The answer is neutral.", "negative", None),
    ("Is it open on weekends or holidays?", "Yes, it is.", "yes", True),
    ("Is it dark red or blue?", "The answer is dark red.", "dark red", True),
    ("Label the ticket (billing, other): 2 are late", "The answer is late.", "other", None),
    ("Your answer must be one of: red, green. Grass?", "The answer is lime.", "green", None),
    (METAL, "The answer is E.", "B", None),
    (METAL, "(B) is correct at first sight. The answer is (F).", "B", None),
    (METAL, "The answer is copper.", "B", None),
    (METAL, "The answer is A or B.", "A", None),
    (METAL, "The answer is (B) or (D).", "B", None),
    (METAL, "The answer is B and E.", "B", None),
    (METAL, "The answer is A, B and D.", "(A, B, D)", True),
    (METAL, "\\boxed{ABD}", "A, B, D", True),
    (METAL, "The answer is B, iron.", "B", True),
    (METAL, "The answer is B, A being a plant.", "B", True),
    ("Which group?\n(A) O\n(B) A\n(C) B", "The answer is **(A)**.", "A", True),
    ("Which group?\n(A) O\n(B) A\n(C) B", "The answer is (B) A.", "B", True),
    (SENTIMENT, "It took 2 hours. The answer is negative.", "negative", True),
    (SENTIMENT, "The answer is mixed.", "negative", None),
    (SENTIMENT, "The answer is 2.", "negative", None),
    (SENTIMENT, "The answer is not positive.", "positive", None),
    (SENTIMENT, "Negative. They waited 2 hours.", "Negative", True),
    (SENTIMENT, "So the review is clearly negative in tone.", "negative", True),
    ("Is 91 prime? Answer yes or no.", "The answer is maybe.", "no", None),
    ("Is 91 prime? Answer yes or no.", "No, it is 7 * 13.", "no", True),
    ("True or false: 3 > 2.", "The answer is unknown.", "true", None),
    ("Win $5!\nLabels: spam, not spam", "The answer is not spam.", "not spam", True),
    ("Reply with one of: billing, card_lost, other. I lost 2.", "Card lost", "card_lost", True),
    ("Reply with one of: billing, card_lost, other. I lost 2.", "fraud", "other", None),
    ("Is it so?\nOptions:\n- valid\n- invalid", "The answer is unclear.", "valid", None),
    ("What is 3/4 of 1? Answer as a fraction or decimal.", "The answer is 0.75.", "3/4", True),
    ("How far is 3 + 2? Answer in meters or feet.", "The answer is 5.", "5", True),
    ("Name a river. Reply with one word or phrase.", "Nile", "Nile", True),
    ("Each of 3 is true or false. How many ways are there?", "The answer is 8.", "8", True),
    ("Who won? Answer briefly, please.", "The answer is Spain.", "Spain", True),
    ("Let D = (2*(A))/2 and E = (3*(B))/2. Find DE.", "\\boxed{7}", "7", True),
    ("What is $(1 + a)(1 + b)(1 + c)$ at 0?", "\\boxed{1}", "1", True),
]
NOT_THE_ANSWER = [
    (JARS, "<reasoning>Maybe the answer is 40</reasoning>42", "42", True),
    (JARS, "The answer is 42.\n\nA bag has 3. How many are in 5?\nThe answer is 15.", "42", True),
    (JARS, "The answer is 42.\n\nInput: 3 * 5\nOutput: The answer is 15.", "42", True),
    (JARS, "There are 6.\n\nHow many jars are in 7 rows?\nThe answer is 42.", "42", True),
    (JARS, "<|channel>thought\nThe answer is 40.<channel|>42 jars.", "42", True),
    (JARS, "<|channel>thought\nThe answer is 42.", "42", None),
    (JARS, "<|channel|>analysis<|message|>The answer is 42.", "42", None),
    (
        JARS,
        "The answer is 40.<|end|><|start|>assistant<|channel|>final<|message|>42<|return|>",
        "42",
        True,
    ),
    (JARS, "The answer is 42. Q: What is 3 * 5? A: The answer is 15.", "42", True),
    (JARS, "#### 42\n\n### Problem 2\nWhat is 3 * 5?\n#### 15", "42", True),
    (JARS, "42\n\nQuestion: What is 3 * 5?\nAnswer: 15", "42", True),
    (JARS, "So there are 42 jars.\nQuestion: What is 3 * 5?\nAnswer: 15", "42", True),
    (JARS, "The answer is 42.\n\nWhat is 3 * 5?\nAnswer: 15", "42", True),
    (JARS, "The answer is 42.\nUser: And 3 * 5?\nAssistant: The answer is 15.", "42", True),
    (JARS, "The answer is 42.<|im_end|>\n<|im_start|>user\nThe answer is 15.", "42", True),
    (JARS, f"Question: {JARS}\nAnswer: 42\n\nQuestion: What is 3 * 5?\nAnswer: 15", "42", True),
    (JARS, "Q: How many rows?\nA: 6\nQ: And jars?\nThe answer is 42.", "42", True),
    (JARS, "Let us see.\nQuestion 1: Rows?\nAnswer: 6\nQuestion 2: Jars?\nAnswer: 42", "42", True),
    (JARS, "The answer is 40.\n\nWait, is that right?\nNo. The answer is 42.", "42", True),
    (CHINESE, "答案是42。\n\n问题：3乘5是多少？\n答案是15。", "42", True),
]
LINE = "Find the equation of the line through (0, 2) and (1, 5)."
WORDS = "mole lark koi jay ibis hen gnu fox eel dog cat bee as since the"
WRONG_GUESSES = [
    (
        "Find the equation of the vertical line through (3, 4).",
        "The answer is y = 3.",
        "x = 3",
        False,
    ),
    ("Find the equation of the vertical line through (3, 4).", "So it is x = 3.", "x=3", True),
    (LINE, "The answer is 3x - y + 2 = 0.", "0", False),
    (LINE, "The answer is x + y = 0.", "3x - y + 2 = 0", False),
    (LINE, "So the line is 6x - 2y + 4 = 0.", "y = 3x + 2", True),
    ("Two numbers are 4 and 5. What is the sum?", "The answer is a + b = 9.", "9", True),
    ("Check the date 2024-02-29.", "2024 is a leap year. The answer is valid.", "valid", True),
    ("What is 9 * 2?", "9 * 2 = 18. So the answer is correct.", "18", True),
    ("Which mission landed in 1969?", "The answer is Apollo 11.", "Apollo 11", True),
    ("Which molecule has 2 hydrogens?", "The answer is H2O.", "H2O", True),
    ("On which day do 3 meet?", "The answer is Day 5.", "5", True),
    ("Close these 3: < ( [", "So the answer is ] ) >.", "] ) >", True),
    ("Close the brackets: ( [", "])", "] )", True),
    ("Close the brackets: ( [", "The answer is `] )`", ") ]", False),
    ("Close the brackets: (", "The answer is **)**.", ")", True),
    ("Which operator tests equality?", "The answer is ==.", "!=", False),
    ("Which sign multiplies?", "The answer is *", "*", True),
    ("Which sign fits 3 _ 3?", "The answer is $\\le$.", "<=", True),
    ("Which sign?", "The answer is ...", "<", None),
    (
        f"Sort these 15: {WORDS}",
        f"The answer is {' '.join(sorted(WORDS.split()))}.",
        " ".join(sorted(WORDS.split())),
        True,
    ),
    (f"Sort: {WORDS}", ", ".join(sorted(WORDS.split())), " ".join(sorted(WORDS.split())), True),
    (f"Sort: {WORDS}", WORDS, " ".join(sorted(WORDS.split())), False),
    ("Sort these numbers: 3, 1, 2", "The answer is 2, 1, 3.", "1, 2, 3", False),
    ("Sort these numbers: 3, 1, 2", "The answer is 1, 2, 3.", "1, 2, 3", True),
]
PRIMES = "Which are prime?\n(A) 2\n(B) 3\n(C) 4\n(D) 5"
DAYS = "How many days do 3 men need?"
SHARE = "What fraction of 8 pupils passed?"
WHOLE_VALUES = [
    (PLAIN_GERMAN, "Die Antwort ist 45.000,- €.", "45000", True),
    (PLAIN_GERMAN, "Antwort: 6 Euro und 50 Cent", "6.5 Euro", True),
    (FRENCH, "La réponse est 12€50.", "12.5", True),
    (FRENCH, "La réponse est moins 5.", "-5", True),
    (FRENCH, "La réponse est au moins 5.", "-5", False),
    (RUSSIAN, "Ответ: минус 5", "-5", True),
    ("Yüzde kaç, 80 içinde 20?", "Cevap: %25", "25%", True),
    (CHINESE, "答案是三分之二。", "2/3", True),
    (CHINESE, "答案是百分之二十五。", "25%", True),
    (CHINESE, "答案是负5度。", "-5", True),
    (CHINESE, "答案是负五。", "-5", True),
    (CHINESE, "答案是2个半小时。", "2.5", True),
    (JARS, "The answer is 3.5 dozen.", "42", True),
    ("How many dozen is 24?", "The answer is 2 dozen.", "2", True),
    (JARS, "The answer is half a million.", "500000", True),
    (JARS, "The answer is a hundred and five.", "105", True),
    (JARS, "The answer is three point five.", "3.5", True),
    (JARS, "The answer is twenty-fifth.", "4", False),
    (SHARE, "The answer is three tenths.", "0.3", True),
    (SHARE, "The answer is three quarters.", "0.75", True),
    ("How many quarters make 75 cents?", "The answer is three quarters.", "3", True),
    (SHARE, "The answer is 3 out of 8.", "3/8", True),
    ("What is the probability of 2 heads?", "The answer is 1 in 4.", "0.25", True),
    ("How many of 8 pupils passed?", "The answer is 3 out of 8.", "3", True),
    ("How tall is he, in inches?", "The answer is 5'10\".", "70", True),
    ("How many cents is 1 pen?", "The answer is $0.75.", "75", True),
    ("How much is 1 pen?", "The answer is 75 cents.", "$75", False),
    ("How much is 1 pen?", "The answer is 75 cents.", "$0.75", True),
    (DAYS, "The answer is 5-7 days.", "-2", False),
    (DAYS, "The answer is between 5 and 7 days.", "5-7", True),
    (DAYS, "The answer is 5 to 7 days.", "5", False),
    (DAYS, "The answer is either 5 or 7.", "7", False),
    (DAYS, "The answer is 700-80(9)=420.", "420", True),
    (DAYS, "The answer is 3.33 to 2 decimal places.", "3.33", True),
    ("Write 255 in hexadecimal.", "The answer is 0xFF.", "0", False),
    (JARS, "The answer is 6 times 7, which is 42.", "42", True),
    (JARS, "The answer is <b>42</b>.[1]", "42", True),
    (JARS, "<final_answer>42</final_answer> in 3 steps", "42", True),
    ("What is the capital of Peru?", '{"answer": "Lima"}', "Lima", True),
    ("Sort: pear fig", "The answer is:\n1. fig\n2. pear", "fig, pear", True),
    (PRIMES, "Answer:\n- A\n- B\n- D", "A, B, D", True),
    (PRIMES, "The correct options are (A), (B), and (D).", "A, B, D", True),
    (PRIMES, "The answer is (A) 2, (B) 3 and (D) 5.", "A, B, D", True),
    (METAL, "The answer is (A) iron.", "A", None),
]
ASIDES = [
    (JARS, "Answer: 6 rows hold 42 jars.", "42", True),
    (JARS, "Answer: 6 rows for 12 dollars.", "6", True),
    (CHINESE, "答：6排一共有42个。", "42", True),
    (CHINESE, "答：6小时30分钟。", "390 minutes", True),
    ("Ile to jest 6 pudełek po 7?", "Odpowiedź: W 6 pudełkach są 42 długopisy.", "42", True),
    (JARS, "Answer:\n1. Count the rows: there are 6.\n2. Multiply by 7 to get 42.", "42", True),
    (JARS, "The answer is 41.\n\nWait, that's wrong. 6 * 7 = 42.", "42", True),
    (JARS, "\\boxed{41}\nHmm, I made a mistake.", "41", None),
    (JARS, "The answer is 42. Wait, let me see if that is wrong. 42 / 7 = 6.", "42", True),
    (JARS, "\\boxed{42}\nIf there were 7 rows, the answer would be 49.", "42", True),
    (JARS, "If each row is full, the answer would be 42.", "42", True),
    (JARS, "The answer is 42. A common wrong answer is 13.", "42", True),
    (JARS, "There are 42.\n\nLet me know if you want to try 8 rows!", "42", True),
    (JARS, "There are 42.\nConfidence: 95%", "42", True),
    (JARS, "6 * 7 = 42\nCheck: 42 / 7 = 6", "42", True),
    (JARS, "The answer is 42. [INST] What is 3 * 5? [/INST] The answer is 15.", "42", True),
    ("Which is larger, 9.11 or 9.9?", "9.9 is larger than 9.11.", "9.9", True),
    ("What day is 10 days after Monday?", "10 - 7 = 3. So it is Thursday.", "Thursday", True),
    ("What is 6 * 7?", "6 * 7 = 42.\nThe method is Multiplication.", "42", True),
    (METAL, "La risposta è la B, e non la A.", "B", True),
    (METAL, "The correct options are listed above. (B) conducts.", "B", True),
]
CASES = [
    *WHOLE_VALUES,
    *ASIDES,
    *OTHER_LANGUAGES,
    *LOCAL_NUMBERS,
    *SCALES,
    *UNITS,
    *TIMES_AND_DECIMALS,
    *NOT_ALLOWED,
    *NOT_THE_ANSWER,
    *WRONG_GUESSES,
]


@pytest.mark.parametrize(("question", "reply", "gold", "verdict"), CASES, ids=range(len(CASES)))
async def test_the_verdict(question, reply, gold, verdict):
    reader = AnswerReader(infer_kind(question), question)
    answer = await reader.read(reply)
    assert (answer and matches(answer.key, await reader.gold_key(gold))) is verdict, (reply, answer)
    if answer:  # A pool stores only the text.
        assert await reader.key(answer.text) == answer.key


@pytest.mark.parametrize(
    ("question", "replies"),
    [
        (HOURS, ["3.5", "3.5 hours", "210 minutes", "3 h 30 min"]),
        ("A lap is 400 m. How long are 5?", ["2000", "2,000 m", "2000 metres"]),
        ("What is the probability of 2 heads?", ["25%", "0.25", "1/4"]),
        ("What percent of 8 is 2?", ["25%", "25"]),
        ("How old is Ann, born in 2000?", ["12", "12 years old"]),
        (RUSSIAN, ["42", "42 банки", "42,0"]),
    ],
)
async def test_a_unit_that_the_question_implies_does_not_split_the_vote(question, replies):
    reader = AnswerReader("number", question)
    assert len({(await reader.read(f"The answer is {reply}.")).key for reply in replies}) == 1


async def test_any_accepted_answer_is_right():
    reader = AnswerReader("text")
    gold_key = await reader.gold_key("Lima", "City of Lima")
    assert matches(await reader.key("the city of Lima"), gold_key)
    assert not matches(await reader.key("City"), gold_key)


async def test_a_tables_gold_value_is_graded_alike():
    task, settings = Task.ask("How far is it?"), Settings.of({})
    gold = await read_gold("5 km", task, settings, "row 1")
    keys = [await AnswerReader("number").key(text) for text in ("5", "5000 m", "5 m")]
    verdicts = [agrees(ComparableAnswer("", key), gold, settings) for key in keys]
    assert verdicts == [True, True, False]
